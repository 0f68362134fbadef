"""The primary has lost its synchronous standby, so no commit can finish."""

import time
from concurrent.futures import wait

import psycopg
import pytest

from core.support import changes, ephemeral, open_session, position
from harness import Notifications, in_background, stays_true, wait_until, wire
from harness.door import Door, door_settings

A_WHILE = 1
TIMEOUT = 4


def await_standby_wait(conn, backend_type="client backend"):
    """The pid of a process whose commit is waiting for the standby."""
    return wait_until(lambda: conn.column(
        "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND backend_type = %s",
        backend_type), "a commit to wait")[0]


def stay_unanswered(*calls):
    return not wait(calls, A_WHILE).done


def outlives_its_timeout(conn, session):
    return stays_true(lambda: not conn.value("SELECT coord.heartbeat_many(%s)", [session]),
                      TIMEOUT + 0.5)


def test_heartbeats_go_on_and_nothing_is_acknowledged(private_db, synchronous_replica):
    conn, listener = private_db.connect(), private_db.connect()
    watcher = open_session(conn)
    notifications = Notifications(listener, watcher)
    conn.run("SELECT coord.watch('/new', %s)", watcher)
    hasty = private_db.connect(options="-c synchronous_commit=off")
    session = open_session(conn, f"{TIMEOUT}s")
    with synchronous_replica.cluster.frozen():
        write = in_background(hasty.run, "SELECT coord.create('/new')")
        assert outlives_its_timeout(conn, session)
        assert not write.done()
        assert not conn.value("SELECT coord.exists('/new')")
        assert notifications.drain() == []
    write.result()
    assert notifications.next()["event"] == "created"


def test_a_fast_shutdown_works_and_acknowledges_nothing(private_db, synchronous_replica):
    conn = private_db.connect()
    owner = private_db.connect()
    owner.run("SELECT coord.open_session(NULL, close_on_disconnect => true)")
    synchronous_replica.cluster.stop()
    write = in_background(private_db.connect().run, "SELECT coord.create('/new')")
    owner.close()
    await_standby_wait(conn)
    await_standby_wait(conn, "pg_coord worker")
    private_db.cluster.stop("fast")
    assert "database system is shut down" in private_db.cluster.log()
    assert isinstance(write.exception(), psycopg.OperationalError)


@pytest.mark.parametrize("interruption", ["terminate", "crash"])
def test_a_retry_is_not_granted_a_lock_that_the_standby_lacks(private_db, synchronous_replica,
                                                              interruption):
    """PostgreSQL keeps the interrupted commit, so the retry finds nothing to write."""
    conn = private_db.connect()
    session, start = open_session(conn), position(conn)
    synchronous_replica.cluster.stop()
    in_background(private_db.connect().run, "SELECT coord.try_lock('/lock', %s)", session)
    pid = await_standby_wait(conn)
    if interruption == "crash":
        private_db.cluster.crash()
        private_db.cluster.start()
    else:
        conn.run("SELECT pg_terminate_backend(%s, 30000)", pid)

    retry = in_background(private_db.connect().value, "SELECT coord.try_lock('/lock', %s)", session)
    follow = in_background(changes, private_db.connect(), start)
    later = in_background(position, private_db.connect())
    assert stay_unanswered(retry, follow, later)
    private_db.connect().run("SELECT coord.heartbeat(%s)", session)

    synchronous_replica.cluster.start()
    assert start < retry.result() < later.result()
    assert ("created", "/lock") in follow.result()


def test_a_member_is_not_shown_a_partition_that_the_standby_lacks(private_db, synchronous_replica):
    conn = private_db.connect()
    session = open_session(conn)
    conn.run("SELECT coord.create_topic('t', 1)")
    synchronous_replica.cluster.stop()
    in_background(private_db.connect().run, "SELECT coord.join_group('g', %s, '{t}')", session)
    conn.run("SELECT pg_terminate_backend(%s, 30000)", await_standby_wait(conn))

    assignment = in_background(conn.column, "SELECT state FROM coord.assignment('g', %s)", session)
    assert stay_unanswered(assignment)
    synchronous_replica.cluster.start()
    assert assignment.result() == ["owned"]


def test_an_interrupted_commit_is_announced_only_once_the_standby_has_it(private_db,
                                                                         synchronous_replica):
    conn = private_db.connect()
    session = open_session(conn)
    notifications = Notifications(private_db.connect(), session)
    conn.run("SELECT coord.watch('/new', %s)", session)
    synchronous_replica.cluster.stop()
    in_background(private_db.connect().run, "SELECT coord.create('/new')")
    conn.run("SELECT pg_terminate_backend(%s, 30000)", await_standby_wait(conn))
    assert notifications.drain(quiet=A_WHILE) == []

    # Giving the standby up is an answer too, also for those who are already waiting.
    waiting = in_background(position, private_db.connect())
    assert stay_unanswered(waiting)
    private_db.cluster.configure({"synchronous_standby_names": None})
    assert notifications.next()["event"] == "created"
    waiting.result(30)


def test_a_restart_does_not_report_an_expiry_that_the_standby_lacks(private_db,
                                                                    synchronous_replica):
    conn, owner = private_db.connect(), private_db.connect()
    session = owner.value("SELECT coord.open_session(NULL, close_on_disconnect => true)")
    synchronous_replica.cluster.stop()
    owner.close()
    await_standby_wait(conn, "pg_coord worker")
    private_db.cluster.crash()
    private_db.cluster.start()

    beat = in_background(private_db.connect().value, "SELECT coord.heartbeat_many(%s)", [session])
    assert stay_unanswered(beat)
    synchronous_replica.cluster.start()
    assert beat.result() == [session]


def test_heartbeats_count_while_a_new_primary_waits_for_its_first_standby(private_db,
                                                                          synchronous_replica):
    old, new = private_db.cluster, synchronous_replica.cluster
    session = ephemeral(private_db.connect(), "/mine", f"{TIMEOUT}s")
    old.crash()
    conn = synchronous_replica.connect(options="-c statement_timeout=10s")
    new.promote()
    assert outlives_its_timeout(conn, session)

    following = in_background(old.follow, new)
    while not following.done():
        conn.run("SELECT coord.heartbeat(%s)", session)
        time.sleep(0.05)
    assert conn.value("SELECT coord.put('/mine', 'still', %s)", session) == 1


def test_the_wire_shows_no_commit_that_the_standby_lacks(new_cluster):
    """A client that found its node after a lost reply would take itself for the lock's holder."""
    door = Door(new_cluster(door_settings())).install()
    standby = new_cluster(door_settings(), standby_of=door.cluster)
    door.cluster.configure({"synchronous_standby_names": "*"})
    door.db.connect().run("CHECKPOINT")
    creator, reader = door.connect(), door.connect()
    standby.stop()
    creator.send(("create", "/mine", b"", wire.OPEN, wire.EPHEMERAL))
    await_standby_wait(door.db.connect(), "pg_coord writer")
    door.cluster.crash()
    door.cluster.start()
    door.wait_until_open()

    creator, reader = creator.resume(), reader.resume()
    creator.send(("create", "/mine", b"", wire.OPEN, wire.EPHEMERAL))
    reader.send(("exists", "/mine", False))
    for client in (creator, reader):
        assert stays_true(lambda: client.call("ping") == (wire.OK, []), A_WHILE)
    standby.start()
    assert creator.reply().status == wire.NODE_EXISTS
    assert reader.reply().body[0].owner == creator.session
