"""No committed change is skipped by the log, and nothing else is in it."""

import random

import psycopg
import pytest

from core.support import (changes, follow, open_session, position, repeating, wait_for_event)
from harness import Notifications, in_background, raises_sqlstate, stays_true, wait_until


def test_an_open_transaction_holds_up_no_other_change(db, conn):
    start = position(conn)
    conn.run("SELECT coord.create('/slow'), coord.create('/quick')")
    middle = position(conn)
    slow = db.connect(autocommit=False)
    slow.run("SELECT coord.set('/slow', 'x')")
    conn.run("SELECT coord.set('/quick', 'x')")
    assert changes(conn, middle) == [("changed", "/quick")]
    followed = position(conn)
    slow.commit()
    assert changes(conn, followed) == [("changed", "/slow")]
    assert len(changes(conn, start)) == 4


def test_a_commit_that_lands_late_is_not_skipped(new_cluster):
    """The late one waits for a paused standby to apply it; the next only for it to be flushed."""
    db = new_cluster().create_database("test")
    standby = new_cluster(standby_of=db.cluster).connect()
    db.cluster.configure({"synchronous_standby_names": "*"})
    conn, late = db.connect(), db.connect(options="-c synchronous_commit=remote_apply")
    session = open_session(conn)
    notifications = Notifications(db.connect(), session)
    conn.run("SELECT coord.create('/late'), coord.create('/next')")
    conn.run("SELECT coord.watch('/', %s, true, '{changed}')", session)
    start = position(conn)

    standby.run("SELECT pg_wal_replay_pause()")
    wait_until(lambda: standby.value("SELECT pg_get_wal_replay_pause_state()") == "paused")
    commit = in_background(late.run, "SELECT coord.set('/late', 'x')")
    wait_for_event(conn, late.pid, "SyncRep")
    conn.run("SELECT coord.set('/next', 'x')")
    [(followed, event)] = conn.rows(
        "SELECT position, event FROM coord.changes('/', %s, true)", start)
    assert event == "progress"
    assert notifications.drain() == []
    cache = {}
    loading = in_background(follow, db.connect(), None, cache)

    standby.run("SELECT pg_wal_replay_resume()")
    commit.result()
    assert changes(conn, followed) == [("changed", "/late"), ("changed", "/next")]
    assert [told["path"] for told in notifications.take(2)] == ["/late", "/next"]
    follow(conn, loading.result(), cache)
    assert cache["/late"] == cache["/next"] == (1, b"x")


def test_a_commit_that_fails_at_the_last_moment_leaves_no_trace(db, conn):
    conn.run("CREATE TABLE skew (n int); SELECT coord.create('/a'), coord.create('/b')")
    start = position(conn)
    first, second = db.connect(), db.connect()
    for writer, path in ((first, "/a"), (second, "/b")):
        writer.run("BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO skew SELECT count(*) FROM skew")
        writer.run("SELECT coord.set(%s, 'x')", path)
    first.run("COMMIT")
    with raises_sqlstate("40001"):
        second.run("COMMIT")
    conn.run("SELECT coord.delete('/a')")
    assert changes(conn, start) == [("changed", "/a"), ("deleted", "/a")]


def test_a_change_made_by_a_deferred_trigger_is_logged(conn):
    conn.run("""
        CREATE TABLE orders (id int);
        CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN PERFORM coord.create('/order'); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER announce AFTER INSERT ON orders INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION announce()""")
    start = position(conn)
    conn.run("INSERT INTO orders VALUES (1)")
    assert changes(conn, start) == [("created", "/order")]


def test_nested_savepoints_keep_exactly_what_commits(conn):
    choices, start = random.Random(1), position(conn)
    levels = [[]]
    conn.run("BEGIN")
    for n in range(400):
        step = choices.choice(["write", "write", "SAVEPOINT", "RELEASE", "ROLLBACK TO"])
        if step == "write":
            levels[-1].append(conn.value("SELECT coord.create(%s)", f"/{n}"))
        elif step == "SAVEPOINT":
            conn.run("SAVEPOINT s")
            levels.append([])
        elif len(levels) > 1:
            conn.run(f"{step} s")
            written = levels.pop()
            if step == "RELEASE":
                levels[-1] += written
            else:
                levels.append([])
    conn.run("COMMIT")
    kept = sum(levels, [])
    assert changes(conn, start) == [("created", path) for path in kept]
    assert conn.column("SELECT path FROM coord.children('/')") == sorted(kept)


def test_prepare_is_refused(conn):
    start = position(conn)
    conn.run("BEGIN; SELECT coord.create('/a')")
    with raises_sqlstate("0A000", "PREPARE"):
        conn.run("PREPARE TRANSACTION 'refused'")
    conn.run("BEGIN; PREPARE TRANSACTION 'unrelated'")
    conn.run("COMMIT PREPARED 'unrelated'")
    conn.run("SELECT coord.create('/b')")
    assert changes(conn, start) == [("created", "/b")]


def test_loading_and_then_following_gives_an_exact_cache(db, conn):
    conn.run("SELECT coord.create('/c')")

    def writer(seed):
        mine, choices = db.connect(), random.Random(seed)

        def write():
            path = f"/c/{choices.randrange(8)}"
            try:
                with mine.transaction():
                    mine.run("SELECT coord.put(%s, %s::text)", path, str(choices.random()))
                    mine.run(choices.choice(["SELECT coord.delete(%s, recursive => true)",
                                             "SELECT coord.increment(%s || '/n')",
                                             "SELECT coord.set(%s, NULL)"]), path)
                    if choices.random() < 0.2:
                        raise psycopg.Rollback
            except psycopg.errors.DeadlockDetected:
                pass  # Transactions of several calls may.

        mine.run("SET deadlock_timeout = '10ms'")
        return write

    followers = []
    with repeating(*map(writer, range(4))):
        for _ in range(40):
            followers.append([{}, None])
            for follower in followers[-5:]:
                follower[1] = follow(conn, follower[1], follower[0], "/c", wait="1s")
    end = position(conn)
    truth = {path: (version, data) for path, version, data in conn.rows(
        "SELECT path, version, data FROM coord.nodes WHERE path LIKE '/c%'")}
    for cache, after in followers:
        while after < end:
            after = follow(conn, after, cache, "/c")
        assert cache == truth


def test_a_waiting_reader_is_woken_by_a_change(db, conn):
    start = position(conn)

    def wait_for_change():
        reader, after = db.connect(), start
        while True:
            [(after, event)] = reader.rows(
                "SELECT position, event FROM coord.changes('/a', %s, wait => '1h')", after)
            if event != "progress":
                return event

    waiting = in_background(wait_for_change)
    conn.run("SELECT coord.create('/elsewhere')")
    assert stays_true(lambda: not waiting.done(), 0.2)
    conn.run("SELECT coord.create('/a')")
    assert waiting.result() == "created"


def test_a_waiting_reader_answers_a_cancel(conn):
    conn.run("SET statement_timeout = '100ms'")
    with raises_sqlstate("57014"):
        conn.run("SELECT coord.changes('/a', coord.current_position(), wait => '1h')")


@pytest.mark.parametrize("limit", [{"coord.change_retention": "200ms"},
                                   {"coord.change_log_size": "64kB"}], ids=["age", "size"])
def test_a_trimmed_position_is_refused_and_the_latest_never_is(db, conn, limit):
    db.cluster.configure(limit)
    start = position(conn)
    for _ in range(100):
        conn.run("SELECT coord.put('/a', string_agg(md5(random()::text), '')) "
                 "FROM generate_series(1, 100)")
    latest = position(conn)

    def is_refused():
        try:
            assert len(changes(conn, start)) == 100
        except psycopg.Error as error:
            assert error.sqlstate == "ZK008"
            return True

    wait_until(is_refused, "the log to be trimmed")
    assert stays_true(lambda: changes(conn, latest) == [], 0.5)
    cache = {}
    follow(conn, follow(conn, None, cache, "/a"), cache, "/a")
    assert cache["/a"][0] == 99


def test_the_log_shows_only_what_the_reader_may_read(db, conn, app):
    start = position(conn)
    conn.run("""SELECT coord.create('/open'), coord.create('/closed'),
                       coord.set_acl('/closed', '{role:postgres:cdrwa}')""")
    conn.run("SELECT coord.put('/closed/key', 'secret'), coord.set('/closed', 'secret')")
    conn.run("SELECT coord.delete('/closed', recursive => true), coord.delete('/open')")
    seen = changes(db.connect(user=app), start)
    assert [change for change in seen if change != ("created", "/closed")] == [
        ("created", "/open"), ("deleted", "/open")]
