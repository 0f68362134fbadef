"""Maintenance of our tables, and transactions that stay open."""

import pytest

from core.support import (assert_tree_is_sound, ephemeral, exists, open_session, repeating,
                          wait_until_gone)
from harness import Notifications, wait_until
from operations.support import Household, assert_is_served, kept_alive, retrying_deadlocks


def tables(conn):
    return conn.column("""SELECT oid::regclass::text FROM pg_class
                          WHERE relnamespace = 'coord_store'::regnamespace AND relkind = 'r'""")


@pytest.mark.parametrize("command", ["VACUUM FULL", "REINDEX TABLE", "REINDEX TABLE CONCURRENTLY"])
def test_maintenance_under_load(db, conn, command):
    db.cluster.configure({"deadlock_timeout": "50ms"})
    household = Household(db)
    session = open_session(conn)
    notifications = Notifications(db.connect(), session)
    conn.run("SELECT coord.watch('/n', %s), coord.create_topic('t', 4)", session)
    done = []

    def client(query):
        own = db.connect()
        return lambda: (retrying_deadlocks(own, query), done.append(query))

    increment = "SELECT coord.increment('/n')"
    churn = """SELECT coord.request_lock('/lock', s), coord.join_group('g', s, '{t}')
               FROM coord.open_session('100ms') s"""
    with repeating(client(increment), client(churn), pause=0.005):
        for table in tables(conn):
            count = len(done)
            retrying_deadlocks(conn, f"{command} {table}")
            wait_until(lambda: len(done) > count)

    count = done.count(increment)
    assert conn.value("SELECT coord.get_text('/n')") == str(count)
    assert [event["version"] for event in notifications.take(count)] == list(range(count))
    wait_until(lambda: not conn.rows("SELECT FROM coord.members WHERE group_name = 'g' "
                                     "UNION ALL SELECT FROM coord.locks WHERE path = '/lock'"))
    if conn.rows("SELECT FROM pg_available_extensions WHERE name = 'amcheck'"):
        conn.run("CREATE EXTENSION amcheck")
        conn.run("""SELECT bt_index_check(indexrelid, heapallindexed => true) FROM pg_index
                    WHERE indrelid = ANY (%s::regclass[]) AND indisvalid""", tables(conn))
    household.assert_lasting_state_is_kept(db)
    household.assert_session_is_kept(db)
    assert_is_served(db)


def test_sessions_outlive_a_long_lock_on_every_table(db, conn):
    beating = ephemeral(conn, "/beating", "1s")
    with kept_alive(db, beating):
        ephemeral(conn, "/silent", "500ms")
        with conn.transaction():
            conn.run(f"LOCK {', '.join(tables(conn))}")
            conn.run("SELECT pg_sleep(1.5)")
        wait_until_gone(conn, "/silent")
        assert exists(conn, "/beating")


def test_a_transaction_left_open_holds_up_only_what_it_holds(db, conn):
    db.cluster.configure({"coord.change_retention": "100ms", "coord.expiry_grace": "100ms"})
    household = Household(db)
    idle = db.connect()
    idle.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    idle.run("""SELECT coord.put('/app/null', 'late'), coord.fence('/locks/l', %s),
                       coord.commit_offset('billing', 'orders', 0, 43, %s),
                       coord.watch('/hot', %s), coord.open_session('100ms')""",
             household.token, household.session, household.session)
    notifications = Notifications(db.connect(), household.session)

    conn.run("SELECT coord.increment('/hot')")
    old = conn.value("SELECT coord.current_position()")
    assert_is_served(db)
    conn.run("SELECT coord.commit_offset('billing', 'orders', 1, 7, %s)", household.session)
    wait_until(lambda: conn.value("SELECT log_start FROM coord.stats") > old, "a trim")

    db.cluster.configure({"coord.change_retention": None})
    before = conn.value("SELECT coord.current_position()")
    idle.run("COMMIT")
    assert conn.value("SELECT data FROM coord.changes('/app/null', %s, wait => '1s')",
                      before) == b"late"
    assert notifications.next()["event"] == "overrun"
    assert_tree_is_sound(conn)
