"""The listener's life: starting, stalling, restarting, failing over and making way."""

import socket

import pytest

from harness import stays_true, wait_until
from harness.wire import EPHEMERAL, OK, OPEN, SEQUENTIAL, Event


def wait_for_log(door, text):
    wait_until(lambda: text in door.cluster.log(), f'"{text}" in the log')


def wait_for_stalled_commit(door):
    with door.cluster.connect() as conn:
        wait_until(lambda: conn.rows("SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep' "
                                     "AND backend_type = 'pg_coord writer'"))


def test_the_door_is_shut_by_default(conn):
    assert conn.value("SHOW coord.zookeeper_port") == "0"
    assert not conn.rows("SELECT FROM pg_stat_activity WHERE backend_type = 'pg_coord listener'")


def test_it_follows_its_database_and_the_extension(new_door):
    door = new_door({"coord.zookeeper_database": "later",
                     "coord.zookeeper_listen_addresses": "localhost, 127.0.0.1"})
    wait_for_log(door, 'database "later" (coord.zookeeper_database) does not exist')
    door.cluster.create_database("later", extension=False)
    wait_for_log(door, 'run CREATE EXTENSION pg_coord in database "later"')
    assert not door.is_open()

    wire = door.install().connect()
    wire.create("/a")
    with door.db.connect() as conn:
        conn.run("DROP EXTENSION pg_coord")
    assert wire.is_closed_by_server()
    wait_until(lambda: not door.is_open())

    wire = door.install().connect()
    wire.create("/a")
    door.cluster.connect().run("DROP DATABASE later")
    assert wire.is_closed_by_server()


def test_a_port_in_use_is_one_line_in_the_log(new_door):
    door = new_door()
    with socket.create_server(("127.0.0.1", door.port)):
        conn = door.db.connect()
        conn.run("CREATE EXTENSION pg_coord")
        line = f'could not listen on "127.0.0.1", port {door.port}: Address already in use'
        wait_for_log(door, line)
        conn.run("SELECT coord.create('/sql')")
        assert "ZooKeeper port not served" in conn.column("SELECT problem FROM coord.health")
        assert stays_true(lambda: door.cluster.log().count(line) == 1, 0.5)
    door.wait_until_open()
    door.connect().ok("exists", "/sql", False)
    assert "ZooKeeper port not served" not in conn.column("SELECT problem FROM coord.health")


def test_a_crash_loses_no_acknowledged_write_and_no_session(new_door):
    door = new_door().install()
    wire = door.connect()
    wire.create("/mine", mode=EPHEMERAL)
    wire.send(*[("create", "/n", b"", OPEN, SEQUENTIAL)] * 3000)
    acknowledged = {wire.reply().body[0][1:] for _ in range(500)}
    door.cluster.crash()
    door.cluster.start()
    door.wait_until_open()

    newer = wire.resume()
    newer.ok("set_watches", wire.zxid, ["/mine"], [], [])
    assert acknowledged | {"mine"} <= set(newer.ok("children", "/", False))
    assert newer.events == []
    newer.ok("delete", "/mine", -1)
    assert newer.events == [Event("deleted", "/mine")]


def test_pings_and_reads_go_on_while_a_commit_waits_for_a_standby(new_door):
    door = new_door().install()
    writer, reader = door.connect(timeout_ms=2000), door.connect()
    writer.create("/node", b"old", EPHEMERAL)
    reader.ok("get", "/node", True)
    door.cluster.configure({"synchronous_standby_names": "absent"})
    # The checkpointer is the one to tell the others that they must wait.
    door.db.connect().run("CHECKPOINT")
    writer.send(("set", "/node", b"new", -1))
    wait_for_stalled_commit(door)

    door.db.connect().run("SELECT pg_cancel_backend(%s)", door.pid("writer"))
    assert stays_true(lambda: writer.call("ping") == (OK, []), 3)
    assert (reader.ok("get", "/node", False), reader.events) == (b"old", [])
    door.cluster.configure({"synchronous_standby_names": None})
    assert writer.reply().body[0].version == 1
    assert reader.receive() == Event("changed", "/node")


def test_a_watch_is_kept_through_a_commit_of_several_seconds(new_door):
    """Each round then has a transaction, so assertions catch a chore that must run outside one."""
    door = new_door().install()
    writer, watcher = door.connect(), door.connect()
    watcher.call("exists", "/node", True)
    door.cluster.configure({"synchronous_standby_names": "absent"})
    door.db.connect().run("CHECKPOINT")
    writer.send(("create", "/node", b"", OPEN, 0))
    wait_for_stalled_commit(door)
    assert stays_true(lambda: door.ask("ruok") == "imok", 3)
    door.cluster.configure({"synchronous_standby_names": None})
    assert watcher.receive() == Event("created", "/node")


@pytest.mark.parametrize("ending", ["terminate", "shut down"])
def test_a_commit_that_no_standby_has_is_never_acknowledged(new_door, ending):
    door = new_door().install()
    wire = door.connect()
    wire.ok("add_watch", "/", 1)
    door.cluster.configure({"synchronous_standby_names": "absent"})
    door.db.connect().run("CHECKPOINT")
    wire.send(("create", "/node", b"", OPEN, 0))
    wait_for_stalled_commit(door)
    if ending == "terminate":
        door.db.connect().run("SELECT pg_terminate_backend(%s)", door.pid("writer"))
    else:
        door.cluster.stop()
    assert wire.is_closed_by_server()


@pytest.mark.parametrize("process", ["listener", "writer"])
def test_a_session_outlives_either_process(new_door, process):
    door = new_door().install()
    wire = door.connect()
    wire.create("/mine", mode=EPHEMERAL)
    door.db.connect().run("SELECT pg_terminate_backend(%s)", door.pid(process))
    assert wire.is_closed_by_server()
    door.wait_until_open()
    wire.resume().ok("set", "/mine", b"", 0)


@pytest.mark.parametrize("lossless", ["off", "on"])
def test_a_standby_serves_once_it_is_promoted(new_door, lossless):
    primary = new_door({"coord.lossless_failover": lossless}).install()
    wire = primary.connect()
    wire.create("/kept")
    standby = new_door(standby_of=primary.cluster)
    standby.cluster.catch_up_with(primary.cluster)
    assert not standby.is_open()

    primary.cluster.crash()
    standby.cluster.promote()
    standby.wait_until_open()
    resumed = standby.connect(session=wire.session, password=wire.password, zxid=wire.zxid)
    assert resumed.session == (wire.session if lossless == "on" else 0)
    standby.connect().ok("set", "/kept", b"", 0)
