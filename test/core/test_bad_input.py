"""Bad input gets its SQLSTATE and changes nothing; unusual input is just input."""

import psycopg
import pytest

from core.support import changes, open_session, position
from harness import Notifications, pg_config, raises_sqlstate

BAD_PATHS = ["", "a", "/a/", "//", "/a//b", "/.", "/..", "/a/./b", "/a/../b", "/a\x01", "/a\n",
             "/\x7f", "/\x9f", "/\ue000", "/\uf8ff", "/\ufff0", "/\U0001f600", None]

CALLS_WITH_A_PATH = [
    "create(%s)", "create(%s, parents => true)", "set(%s, 'x')", "put(%s, 'x')", "delete(%s)",
    "check(%s, 0)", "increment(%s)", "exists(%s)", "get(%s)", "get_text(%s)", "children(%s)",
    "tree(%s)", "get_acl(%s)", "set_acl(%s, '{world:anyone:r}')", "watch(%s, $session)",
    "changes(%s, NULL)",
]

REFUSALS = {
    "ZK001": ["create('/no/such')", "set('/no', 'x')", "delete('/no')", "check('/no', 0)",
              "children('/no')", "get_acl('/no')", "set_acl('/no', '{world:anyone:r}')",
              "delete('/no', recursive => true)"],
    "ZK002": ["create('/a')", "create('/')", "create('/a/b', parents => true)",
              "put('/a', 'x', $session)", "put('/mine', 'x')"],
    "ZK003": ["set('/a', 'x', 1)", "delete('/a/b', 1)", "delete('/a', 1)", "check('/a', 1)",
              "set_acl('/a', '{world:anyone:r}', 1)"],
    "ZK004": ["delete('/a')"],
    "ZK005": ["create('/mine/x')", "create('/mine/x/y', parents => true)", "increment('/mine/x')"],
    "ZK006": ["create('/x/y', session => 1, parents => true)", "put('/x', 'x', 1)", "heartbeat(0)",
              "heartbeat(-1)", "listen(1)", "watch('/', 1)", "create('/x', session => 0)",
              "put('/x', 'x', 0)"],
    "22021": ["get_text('/bytes')", "get_text('/nul')"],
    "22023": [
        "delete('/')", "delete('/', recursive => true)", "set('/a', 'x', -2)",
        "set('/a', 'x', 4294967296)", "create('/x', session => $session, container => true)",
        "create('/x', session => $session, ttl => '1s')", "create('/x', ttl => '0')",
        "create('/x', container => true, ttl => '1s')", "create('/x', ttl => '-1s')",
        "create('/x', ttl => '100000 years')", "increment('/a')", "increment('/bytes')",
        "children('/a', max_rows => -1)", "open_session('99ms')", "open_session('25h')",
        "open_session('-1s')", "open_session('0')", "open_session('178000000 years')",
        "open_session('0', close_on_disconnect => true)",
        "set_acl('/a', '{}')", "set_acl('/a', '{world}')", "set_acl('/a', '{world:someone:r}')",
        "set_acl('/a', '{world:anyone:x}')", "set_acl('/a', '{role:no_such_role:r}')",
        "set_acl('/a', '{magic:anyone:r}')", "set_acl('/a', '{ip:1.2.3.4/99:r}')",
        "watch('/', $session, events => '{moved}')", "watch('/', $session, events => '{}')",
        "watch('/', $session, condition => '$.load')", "changes('/', NULL, wait => '-1s')",
        "changes('/', NULL, max_rows => 0)", "watch('/', $session, condition => '$x == 1')",
        # NULL where it has no meaning.
        "create('/x', sequential => NULL)", "create('/x', parents => NULL)",
        "create('/x', container => NULL)", "set('/a', 'x', NULL)", "delete('/a/b', NULL)",
        "delete('/a/b', recursive => NULL)", "check('/a', NULL)", "increment('/n', NULL)",
        "set_acl('/a', NULL)", "set_acl('/a', '{NULL}')", "open_session(NULL)",
        "open_session(close_on_disconnect => NULL)", "heartbeat(NULL)", "heartbeat_many(NULL)",
        "heartbeat_many('{NULL}')", "close_session(NULL)", "listen(NULL)", "unwatch(NULL)",
        "watch('/', NULL)", "watch('/', $session, NULL)", "watch('/', $session, once => NULL)",
        "watch('/', $session, events => '{NULL}')", "changes('/', NULL, NULL)",
        "changes('/', NULL, wait => NULL)", "changes('/', NULL, max_rows => NULL)",
    ],
    "54000": ["create('/' || repeat('x', 2048))", "create('/' || repeat('é', 1024))",
              "create('/' || repeat('x', 2040), sequential => true)",
              "create('/x/y', repeat('x', 1048577), parents => true)",
              "set('/a', repeat('x', 1048577)::bytea)", "put('/x', repeat('é', 524289))",
              "increment('/largest')"],
}


def sqlstate_of(conn, query, *parameters):
    try:
        conn.run(query, *parameters)
    except psycopg.Error as error:
        return error.sqlstate


def test_a_malformed_path_is_refused_by_every_function(conn):
    session = str(open_session(conn))
    start = position(conn)
    accepted = [(call, path) for call in CALLS_WITH_A_PATH for path in BAD_PATHS if sqlstate_of(
        conn, "SELECT coord." + call.replace("$session", session), path) != "22023"]
    assert accepted == []
    assert changes(conn, start) == []


def test_each_refusal_has_its_sqlstate_and_changes_nothing(conn):
    session = open_session(conn)
    conn.run(r"""SELECT coord.create('/a', 'text'), coord.create('/a/b'),
                        coord.create('/bytes', '\xff'::bytea), coord.create('/nul', '\x00'::bytea),
                        coord.create('/largest', '9223372036854775807'),
                        coord.create('/mine', session => %s)""", session)
    before, start = conn.rows("SELECT * FROM coord.nodes ORDER BY path"), position(conn)
    expected = {call: sqlstate for sqlstate, calls in REFUSALS.items() for call in calls}
    assert {call: sqlstate_of(conn, "SELECT coord." + call.replace("$session", str(session)))
            for call in expected} == expected
    assert conn.rows("SELECT * FROM coord.nodes ORDER BY path") == before
    assert changes(conn, start) == []


def test_input_at_the_limits_is_accepted(conn):
    incompressible = "/" + conn.value(
        "SELECT left(string_agg(md5(n::text), ''), 2047) FROM generate_series(1, 64) n")
    session = open_session(conn)
    notifications = Notifications(conn, session)
    for path in (incompressible, "/d" * 1024, "/" + '"' * 2047):
        conn.run("SELECT coord.watch(%s, %s)", path, session)
        conn.run("SELECT coord.create(%s, repeat('x', 1048576), %s, parents => true)",
                 path, session)
        assert len(conn.value("SELECT coord.get_text(%s)", path)) == 1048576
        assert notifications.next()["path"] == path
    assert conn.value("SELECT coord.delete('/d', recursive => true)") == 1024


def test_the_limit_on_data_is_a_setting(db):
    db.cluster.configure({"coord.max_data_size": "2MB"})
    conn = db.connect()
    conn.run("SELECT coord.create('/a', repeat('x', 2097152))")
    with raises_sqlstate("54000", "coord.max_data_size"):
        conn.run("SELECT coord.set('/a', repeat('x', 2097153))")


@pytest.mark.parametrize("options", [
    "LOCALE_PROVIDER icu ICU_LOCALE 'en-US'", "ENCODING LATIN1", "ENCODING SQL_ASCII",
])
def test_odd_paths_are_just_paths(cluster, request, options):
    if "icu" in options and "--without-icu" in pg_config("--configure"):
        pytest.skip("this PostgreSQL has no ICU")
    db = cluster.create_database("odd", "TEMPLATE template0 " + options)
    request.addfinalizer(lambda: cluster.drop_database("odd"))
    conn = db.connect(client_encoding="UTF8")
    names = ["%", "_", "a", "A", "a%", "a_b", "aXb", "a b", " ", "it's", '"q"', "\\", "é", "É",
             "e", "z", "...", ".a", "a-", "a.", "a0", "ÿ", "'; DROP TABLE t; --", "%s%n"]
    session = open_session(conn)
    notifications = Notifications(conn, session)
    conn.run("SELECT coord.create('/odd'), coord.watch('/odd', %s, true, '{changed}')", session)
    for name in names:
        conn.run("SELECT coord.create(%s, parents => true)", f"/odd/{name}/leaf")
        conn.run("SELECT coord.set(%s, %s::text)", f"/odd/{name}", name)
        assert notifications.next()["path"] == f"/odd/{name}"
    assert conn.rows("SELECT name, data FROM coord.children('/odd')") == [
        (name, name.encode()) for name in sorted(names, key=str.encode)]
    for name in names:
        assert conn.value("SELECT coord.get_text(%s)", f"/odd/{name}") == name
        assert conn.value("SELECT value FROM coord.nodes WHERE path = %s", f"/odd/{name}") == name
        assert conn.value("SELECT coord.delete(%s, recursive => true)", f"/odd/{name}") == 2
    with raises_sqlstate("22023"):
        conn.run("SELECT coord.create(%s)", "/\x85")
