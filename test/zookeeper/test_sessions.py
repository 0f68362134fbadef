"""Opening, resuming, keeping and ending a session on the wire."""

import socket
import time

import pytest

from harness import raises_sqlstate, stays_true, wait_until
from harness.wire import (
    EPHEMERAL, NO_AUTH, NO_NODE, OK, OPEN, UNIMPLEMENTED, Event, dial,
    handshake, pack, read_to_end)


def is_refused(wire):
    return (wire.timeout_ms, wire.session) == (0, 0) and wire.is_closed_by_server()


def test_the_timeout_is_clamped(door):
    assert [door.connect(timeout_ms=asked).timeout_ms for asked in (-5, 1, 9000, 2**31 - 1)] == [
        500, 500, 9000, 40000]


def test_a_cut_socket_resumes_the_same_session(door, home):
    first = door.connect()
    first.create(f"{home}/mine", mode=EPHEMERAL)
    first.socket.close()
    second = first.resume()
    assert (second.session, second.password) == (first.session, first.password)
    assert second.ok("exists", f"{home}/mine", False).owner == first.session


def test_resuming_closes_the_older_socket(zk):
    with zk.resume() as newer:
        assert zk.is_closed_by_server()
        newer.ok("ping")


def test_a_wrong_password_is_refused_and_disturbs_nobody(door, zk):
    almost = zk.password[:-1] + bytes([zk.password[-1] ^ 1])
    for password in (almost, zk.password[:8], zk.password + b"x", b"", None):
        assert is_refused(door.connect(session=zk.session, password=password))
    zk.ok("ping")


def test_a_sql_session_cannot_be_resumed(door, sql):
    session = sql.value("SELECT coord.open_session()")
    secret = sql.value("SELECT secret FROM coord_store.session WHERE id = %s", session)
    for password in (secret[:16], secret[16:]):
        assert is_refused(door.connect(session=session, password=password))


def test_a_client_from_the_future_gets_no_reply(door):
    with dial(door.port) as connection:
        connection.sendall(handshake(zxid=2**60))
        assert read_to_end(connection) == b""


def test_a_client_that_only_reads_stays_alive(door, home):
    wire = door.connect(timeout_ms=2000)
    wire.create(f"{home}/mine", mode=EPHEMERAL)
    assert stays_true(lambda: wire.call("exists", f"{home}/mine", False).status == OK, 3)


def test_a_client_that_works_through_a_long_pipeline_stays_alive(door, zk, home):
    zk.ok("set", home, bytes(200000), -1)
    with door.connect(timeout_ms=2500) as wire:
        wire.create(f"{home}/mine", mode=EPHEMERAL)
        wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        wire.send(*[("get", home, False)] * 20000)
        for _ in range(12):
            assert [wire.reply().status for _ in range(20)] == [OK] * 20
            time.sleep(0.4)
        zk.ok("exists", f"{home}/mine", False)


def test_a_silent_session_expires_and_never_returns(door, zk, home):
    silent = door.connect(timeout_ms=1500)
    silent.create(f"{home}/mine", mode=EPHEMERAL)
    zk.ok("exists", f"{home}/mine", True)
    assert zk.receive() == Event("deleted", f"{home}/mine")
    assert silent.is_closed_by_server()
    assert is_refused(silent.resume())


def test_a_stalled_listener_costs_no_session(door, sql, home):
    wire = door.connect(timeout_ms=1500)
    wire.create(f"{home}/mine", mode=EPHEMERAL)
    with door.frozen("listener"):
        wire.send(("ping",))
        assert stays_true(lambda: sql.value("SELECT coord.exists(%s)", f"{home}/mine"), 2.5)
    assert wire.reply().status == OK
    wire.ok("exists", f"{home}/mine", False)


def test_a_create_behind_a_close_leaves_nothing(door, zk, home):
    wire = door.connect()
    wire.send(("create", f"{home}/before", b"", OPEN, EPHEMERAL), ("close",),
              ("create", f"{home}/ephemeral", b"", OPEN, EPHEMERAL),
              ("create", f"{home}/lasting", b"", OPEN, 0))
    assert [wire.reply().status, wire.reply().status] == [OK, OK]
    assert wire.is_closed_by_server()
    assert zk.ok("children", home, False) == []


def test_a_close_takes_effect_though_the_client_does_not_wait(door, zk, home):
    with door.connect() as wire:
        wire.create(f"{home}/mine", mode=EPHEMERAL)
        wire.send(("close",))
    wait_until(lambda: zk.call("exists", f"{home}/mine", False).status == NO_NODE, timeout=20)


def test_an_older_connections_write_comes_before_the_newer_ones_read(door, zk, home):
    with door.frozen("writer"):
        zk.send(("set", home, b"old connection", -1))
        wait_until(lambda: door.metric("outstanding_requests") == 1)
        newer = zk.resume()
        newer.send(("get", home, False))
        time.sleep(0.1)  # Time for a wrong answer.
    assert newer.reply().body[0] == b"old connection"


def test_a_ping_does_not_let_a_read_overtake_the_older_connections_write(door, zk, home):
    with door.frozen("writer"):
        zk.send(("create", f"{home}/lock-", b"", OPEN, EPHEMERAL))
        wait_until(lambda: door.metric("outstanding_requests") == 1)
        newer = zk.resume()
        newer.ok("ping")
        newer.send(("children", home, False), ("ping",))
        assert newer.reply() == (OK, [])  # the ping
    assert newer.reply().body[0] == ["lock-"]


def test_sql_can_end_a_wire_session(zk, sql):
    assert sql.value("SELECT coord.close_session(%s)", zk.session)
    zk.send(("ping",))
    assert zk.is_closed_by_server()
    assert is_refused(zk.resume())


@pytest.mark.parametrize("opcode", [13, 20, 999, -10])
def test_an_unknown_request_is_answered_and_ends_the_connection(zk, opcode):
    zk.socket.sendall(pack("b", pack("iisi", 7, opcode, "/", -1)))
    reply = read_to_end(zk.socket)
    assert (len(reply), reply[4:8], reply[-4:]) == (20, pack("i", 7), pack("i", UNIMPLEMENTED))
    zk.resume().ok("ping")


def test_a_role_entry_keeps_wire_clients_out(zk, sql, home):
    path = zk.create(f"{home}/private")
    zk.ok("add_watch", home, 1)
    sql.run("SELECT coord.set_acl(%s, '{role:postgres:cdrwa}')", path)
    sql.run("SELECT coord.set(%s, 'secret')", path)
    for request in (("get", path, False), ("set", path, b"", -1), ("get_acl", path),
                    ("children", path, False), ("set_acl", path, OPEN, -1)):
        assert zk.call(*request).status == NO_AUTH
    assert zk.take_events() == []


def test_sessions_and_watches_appear_in_the_views(zk, sql, home):
    zk.create(f"{home}/mine", mode=EPHEMERAL)
    zk.ok("get", home, True)
    zk.ok("children", home, True)
    zk.ok("add_watch", home, 1)
    [(name, owner, nodes, watches, whole)] = sql.rows(
        "SELECT name, owner, nodes, watches, s::text FROM coord.sessions s WHERE session = %s",
        zk.session)
    assert (name, owner, nodes, watches) == (
        "ZooKeeper client %s:%d" % zk.socket.getsockname(), None, 1, 3)
    assert zk.password.hex() not in whole
    assert sql.rows("SELECT path, recursive, events, once FROM coord.watches WHERE session = %s "
                    "ORDER BY 2, 3", zk.session) == [
        (home, False, ["created", "changed", "deleted"], True),
        (home, False, ["deleted", "children"], True),
        (home, True, ["created", "changed", "deleted"], False)]

    with sql.transaction(force_rollback=True):
        sql.run("CREATE ROLE app; GRANT USAGE ON SCHEMA coord TO app; SET LOCAL ROLE app")
        assert sql.rows("SELECT FROM coord.watches UNION ALL SELECT FROM coord.sessions") == []
        with raises_sqlstate("42501"):
            sql.run("SELECT coord.close_session(%s)", zk.session)


def test_one_address_has_only_so_many_connections(new_door):
    door = new_door().install()
    assert "maxClientCnxns=20000\n" in door.ask("conf")
    held = [door.connect() for _ in range(3)]
    door.cluster.configure({"coord.zookeeper_max_client_connections": 3})
    wait_until(lambda: not door.is_open())
    with pytest.raises(ConnectionError):
        door.connect()
    assert "has used up coord.zookeeper_max_client_connections" in door.cluster.log()
    with socket.create_connection(("127.0.0.1", door.port), source_address=("127.0.0.2", 0)) as far:
        far.sendall(b"ruok")
        assert far.recv(4) == b"imok"

    for _ in range(5):
        held[0].ok("close")
        assert held.pop(0).is_closed_by_server()
        held.append(door.connect())
    door.cluster.configure({"coord.zookeeper_max_client_connections": 0})
    door.wait_until_open()
