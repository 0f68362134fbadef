"""What a watch announces, to whom, and in which order."""

import pytest

from core.support import ephemeral, open_session, wait_until_gone
from harness import Notifications, in_parallel, raises_sqlstate, wait_until


class Watcher(Notifications):
    def __init__(self, db, **options):
        self.writer, self.conn = db.connect(), db.connect(**options)
        self.session = open_session(self.conn)
        super().__init__(self.conn, self.session)
        self.writer.run("SELECT coord.put('/marker', '')")
        self.marker = self.watch("/marker", "events => '{deleted}'")

    def watch(self, path, options="recursive => false"):
        return self.conn.value(f"SELECT coord.watch(%s, %s, {options})", path, self.session)

    def told(self, *keys):
        """Those fields of all that has been announced, known to be all once the marker is."""
        self.writer.run("SELECT coord.delete('/marker'), coord.create('/marker')")
        payloads = []
        while (payload := self.next()).get("watch") != self.marker:
            payloads.append(tuple(payload[key] for key in keys or ("event", "path")))
        return payloads


@pytest.fixture
def watcher(db):
    return Watcher(db)


def live_a_life(conn):
    for call in ("create('/a')", "set('/a', 'x')", "create('/a/b')", "set('/a/b', 'x')",
                 "create('/ab')", "set_acl('/a', '{world:anyone:cdrwa}')", "delete('/a/b')",
                 "delete('/a')"):
        conn.run(f"SELECT coord.{call}")


@pytest.mark.parametrize("options, expected", [
    ("recursive => false", "created /a, changed /a, children /a, children /a, deleted /a"),
    ("recursive => true",
     "created /a, changed /a, created /a/b, changed /a/b, deleted /a/b, deleted /a"),
    ("events => '{children,deleted}'", "children /a, children /a, deleted /a"),
    ("recursive => true, events => '{changed}'", "changed /a, changed /a/b"),
    ("once => true, events => '{changed,children}'", "changed /a"),
])
def test_which_events_a_watch_reports(conn, watcher, options, expected):
    watcher.watch("/a", options)
    live_a_life(conn)
    assert ", ".join(" ".join(told) for told in watcher.told()) == expected


def test_the_payload_marks_where_to_resume(conn, watcher):
    watch = watcher.watch("/a", "recursive => true")
    conn.run("SELECT coord.create('/a'), coord.set('/a', 'x'), coord.create('/other')")
    first, second = watcher.take(2)
    common = {"watch": watch, "position": first["position"], "path": "/a"}
    assert first == {**common, "event": "created", "version": 0, "last": False}
    assert second == {**common, "event": "changed", "version": 1, "last": True}
    conn.run("SELECT coord.delete('/a')")
    assert conn.column("SELECT event FROM coord.changes('/a', %s)", second["position"]) == [
        "deleted"]


def test_equal_events_of_one_transaction_are_all_reported(conn, watcher):
    watcher.watch("/a")
    conn.run("SELECT coord.create('/a'), coord.delete('/a') FROM generate_series(1, 3)")
    assert watcher.told("event") == [("created",), ("deleted",)] * 3


def test_a_condition_picks_values(conn, watcher):
    watcher.watch("/a", "condition => '$.load > 0.8'")
    for value in ('{"load": 0.1}', '{"load": 0.9}', "not json", None, b"\xff", '{"load": "high"}',
                  "[" * 4000, '{"load": 1e999999}', '{"load": "\\u0000"}', "", "x" * 5000):
        conn.run("SELECT coord.put('/a', %s::bytea)",
                 value.encode() if isinstance(value, str) else value)
    conn.run("SELECT coord.create('/a/b'), coord.delete('/a', recursive => true)")
    told = watcher.told("event", "version")
    assert told[:2] == [("changed", 1), ("changed", 10)]
    assert [event for event, _ in told[2:]] == ["children", "children", "deleted"]


def test_a_condition_that_fails_harms_no_other_watch(conn, watcher):
    for condition in ("$.n / 0 > 1", "$.n.double().keyvalue() == 1", "strict $.a.b == 1"):
        watcher.watch("/a", f"condition => '{condition}'")
    plain = watcher.watch("/a")
    conn.run("""SELECT coord.create('/a', '{"n": 1}')""")
    assert watcher.told("watch") == [(plain,)]


def test_slow_conditions_stop_being_tried_rather_than_hold_up_the_worker(conn, watcher):
    """Each would take minutes to come out false. Their timeouts alone would add up to 100 s."""
    for bound in range(1000):
        watcher.watch("/a", f"condition => '$[*] ? (exists($[*] ? ($[*] < -{bound}))) > 0'")
    conn.run("SELECT coord.create('/a', to_json(array_fill(1, '{2000}')))")
    assert len(watcher.told()) == 1000


def test_what_is_rolled_back_is_not_announced(conn, watcher):
    watcher.watch("/a", "recursive => true")
    conn.run("BEGIN; SELECT coord.create('/a'); ROLLBACK")
    conn.run("BEGIN; SELECT coord.create('/a'); SAVEPOINT s; SELECT coord.create('/a/b'); "
             "ROLLBACK TO s; COMMIT")
    assert watcher.told() == [("created", "/a")]


def test_watching_and_unwatching_follow_their_transaction(conn, watcher):
    kept, removed = watcher.watch("/kept"), watcher.watch("/removed")
    with watcher.conn.transaction(force_rollback=True):
        watcher.watch("/never")
        watcher.conn.run("SELECT coord.unwatch(%s)", kept)
    watcher.conn.run("SELECT coord.unwatch(%s)", removed)
    conn.run("SELECT coord.create(path) FROM unnest('{/kept,/removed,/never}'::text[]) path")
    assert watcher.told() == [("created", "/kept")]


def test_nothing_falls_between_reading_and_a_watch_made_in_one_transaction(conn, watcher):
    with watcher.conn.transaction():
        watcher.watch("/a")
        assert not watcher.conn.value("SELECT coord.exists('/a')")
        conn.run("SELECT coord.create('/a')")
        conn.run("SELECT pg_sleep(0.1)")
    assert watcher.told() == [("created", "/a")]


def test_a_one_time_watch_can_be_set_again_at_once(conn, watcher):
    conn.run("SELECT coord.create('/a')")
    for version in range(1, 50):
        watcher.watch("/a", "once => true, events => '{changed}'")
        conn.run("SELECT coord.set('/a', 'x')")
        assert watcher.next()["version"] == version
    wait_until(lambda: conn.column("SELECT path FROM coord.watches") == ["/marker"])


def test_concurrent_changes_are_reported_once_each_and_in_order(db, conn, watcher):
    watcher.watch("/n", "recursive => true")

    def write(client):
        mine = db.connect()
        for n in range(100):
            mine.run("SELECT coord.increment(%s)", f"/n/{(client + n) % 4}")

    in_parallel(8, write)
    told = watcher.told("position", "path", "version")
    positions = [position for position, _, _ in told]
    assert positions == sorted(positions)
    for node in range(4):
        assert [version for _, path, version in told if path == f"/n/{node}"] == list(range(200))


def test_the_end_of_a_session_is_told_to_it_and_to_watchers_of_its_nodes(db, conn, watcher):
    watcher.watch("/mine", "events => '{deleted}'")
    owner = db.connect()
    with owner.transaction():
        own = Notifications(owner, ephemeral(owner, "/mine", "200ms"))
    assert own.next()["event"] == "expired"
    wait_until_gone(conn, "/mine")
    assert watcher.told() == [("deleted", "/mine")]


def test_a_watch_reports_only_what_its_owner_may_read(db, conn, app):
    conn.run("""SELECT coord.create('/a/closed', parents => true),
                       coord.set_acl('/a/closed', '{role:postgres:cdrwa}')""")
    watcher = Watcher(db, user=app)
    watcher.watch("/a", "recursive => true")
    watcher.watch("/a/closed")
    conn.run("SELECT coord.put('/a/closed/key', 'secret'), coord.create('/a/open')")
    assert watcher.told() == [("created", "/a/open")]


def test_only_the_owner_learns_a_channel(db, conn, app):
    first, second = open_session(conn), open_session(conn)
    channels = [conn.value("SELECT coord.listen(%s)", session) for session in (first, second)]
    assert len(set(channels)) == 2 and len(channels[0]) >= 32
    other = db.connect(user=app)
    with raises_sqlstate("42501"):
        other.run("SELECT coord.listen(%s)", first)
    assert channels[0] not in repr(other.rows("TABLE coord.sessions"))


def test_a_stalled_listener_holds_up_nobody(db, conn, watcher):
    stalled = db.client("""
        import psycopg
        conn = psycopg.connect(autocommit=True)
        conn.execute("SELECT coord.listen(s), coord.watch('/', s, true) "
                     "FROM coord.open_session('1h') s")
        print("listening")
        input()
    """)
    assert stalled.read_line() == "listening"
    stalled.freeze()
    watcher.watch("/mine", "events => '{deleted}'")
    conn.run("SELECT coord.put('/' || repeat('x', 1000), 'x') FROM generate_series(1, 5000)")
    ephemeral(conn, "/mine", "100ms")
    assert watcher.next()["path"] == "/mine"
