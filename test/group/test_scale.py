"""Work grows no faster than the job. It is counted in rows read, not in time."""

import pytest

from core.support import open_session, rows_read
from group.support import Member, assert_books_balance, create_topic

BY_PARTITION = "partition|group_offset|claim"


def test_views_stay_linear_when_statistics_are_out_of_date(conn):
    create_topic(conn, 1000)
    Member(conn)
    conn.run("ANALYZE")

    # Autovacuum cannot see what this transaction adds.
    with conn.transaction():
        conn.run("""
            SELECT coord.join_group('g', coord.open_session('1h'), '{t}')
            FROM generate_series(1, 200);
            SELECT coord.create_topic('u' || i, 4) FROM generate_series(1, 400) i""")
        Member(conn, (), pattern="u.*", group="wide")
        read = {view: rows_read(conn, f"SELECT count(v) FROM coord.{view} v", BY_PARTITION)
                for view in ("offsets", "members", "assignments", "groups")}
        assert max(read.values()) < 10 * (1000 + 400 * 4), read


def test_batches_in_one_transaction_do_not_reread_each_other(conn):
    create_topic(conn, 2)
    member = Member(conn)
    calls = 2000
    assert rows_read(conn, f"""
        SELECT coord.commit_offsets('g', 't', '{{0,1}}', ARRAY[i, i], {member.session})
        FROM generate_series(1, {calls}) i""", BY_PARTITION) < 15 * calls
    assert conn.column("SELECT next_offset FROM coord.offsets") == [calls, calls]


@pytest.mark.parametrize("assignor", ["uniform", "range"])
def test_a_topic_comes_and_goes_without_reading_the_others(conn, assignor):
    conn.run("SELECT coord.create_topic('t' || i, 2) FROM generate_series(1, 300) i")
    members = [Member(conn, (), pattern="t.*", assignor=assignor) for _ in range(3)]
    for member in members * 2:
        member.release()
    conn.run("VACUUM")
    for change in ("create_topic('t', 4)", "create_topic('t', 9)", "drop_topic('t')"):
        assert rows_read(conn, f"SELECT coord.{change}") < 150, change


@pytest.mark.parametrize("assignor, size", [("uniform", 600), ("range", 100)])
def test_a_member_comes_and_goes_without_reading_the_others(conn, assignor, size):
    """Half the members read one topic more. The uniform join moves 3 partitions, the other none."""
    for name in "ab":
        create_topic(conn, 1, name)
    conn.run("""SELECT coord.join_group('g', coord.open_session('1h'),
                                        ('{a,b}'::text[])[:1 + i %% 2], assignor => %s)
                FROM generate_series(1, 300) i""", assignor)
    for name in "ab":
        create_topic(conn, size, name)
    conn.run("VACUUM")
    session = open_session(conn)
    for change in (f"join_group('g', {session}, '{{a,b}}', assignor => '{assignor}')",
                   f"leave_group('g', {session})"):
        assert rows_read(conn, f"SELECT coord.{change}") < 150, change
        assert_books_balance(conn)


def test_a_new_topic_reads_only_the_subscriptions_that_may_want_it(conn):
    conn.run("""SELECT coord.create_topic('t' || i, 1),
                       coord.join_group('g' || i, coord.open_session('1h'), ARRAY['t' || i],
                                        'team' || i || '-.*')
                FROM generate_series(1, 200) i""")
    assert rows_read(conn, "SELECT coord.create_topic('team99-a', 1)") < 20
    assert conn.column("SELECT group_name FROM coord.groups WHERE partitions = 2") == ["g99"]


def test_a_pattern_reads_only_the_topics_that_begin_like_it(conn):
    conn.run("SELECT coord.create_topic('t' || i, 1) FROM generate_series(1, 300) i")
    join = f"SELECT coord.join_group('g', {open_session(conn)}, pattern => 't15[0-4]?')"
    assert rows_read(conn, join, "topic") < 20
    assert conn.value("SELECT partitions FROM coord.groups") == 6


def make_many_groups(conn):
    conn.run("""SELECT coord.create_topic('t' || i, 1),
                       coord.join_group('g' || i, s, ARRAY['t' || i]),
                       coord.watch('/w' || i, s), coord.request_lock('/l' || i / 2, s)
                FROM (SELECT i, coord.open_session('1h') AS s
                      FROM generate_series(1, 1500) i) sessions""")


def test_a_lookup_in_a_view_reads_only_its_own_rows(conn):
    make_many_groups(conn)
    conn.run("VACUUM ANALYZE")
    session = conn.value("SELECT session FROM coord.members WHERE group_name = 'g7'")
    lookups = {f"session = {session}": "sessions watches locks members assignments",
               "group_name = 'g7'": "groups members assignments offsets",
               "topic = 't7'": "topics partitions offsets assignments",
               "path = '/w7'": "watches", "path = '/l3'": "locks nodes",
               "starts_with(path, '/l3/')": "nodes"}
    for condition, views in lookups.items():
        for view in views.split():
            query = f"SELECT v FROM coord.{view} v WHERE {condition}"
            assert conn.rows(query) and rows_read(conn, query) < 50, query


@pytest.mark.parametrize("groups, topics, size, conditions", [
    (1, 1, 1500, ["session = {}", "group_name = 'g0' AND session = {}"]),
    (1, 500, 3, ["session = {}", "topic = 't7'", "group_name = 'g0' AND topic = 't7'"]),
    (300, 1, 5, ["session = {}", "group_name = 'g0'", "group_name = 'g0' AND topic = 't1'"])])
def test_a_lookup_of_assignments_reads_only_its_own_in_any_shape(conn, groups, topics, size,
                                                                 conditions):
    conn.run(f"""SELECT coord.join_group('g' || i % {groups}, coord.open_session('1h'), NULL, 't.*')
                 FROM generate_series(1, 300) i;
                 SELECT coord.create_topic('t' || i, {size}) FROM generate_series(1, {topics}) i""")
    conn.run("VACUUM ANALYZE")
    session = conn.value("SELECT min(session) FROM coord.members WHERE group_name = 'g0'")
    for condition in conditions:
        query = "SELECT * FROM coord.assignments WHERE " + condition.format(session)
        assert conn.rows(query) and rows_read(conn, query, BY_PARTITION) < 50, query


def test_views_stay_linear_when_statistics_say_that_tables_are_empty(conn):
    create_topic(conn, 1)
    Member(conn).leave()
    conn.run("SELECT coord.drop_group('g'), coord.drop_topic('t')")
    conn.run("ANALYZE")
    with conn.transaction():
        make_many_groups(conn)
        for view in ("partitions", "offsets", "members", "assignments", "groups"):
            plan = "\n".join(conn.column(f"EXPLAIN (ANALYZE) SELECT v FROM coord.{view} v"))
            assert "Rows Removed by Join Filter" not in plan, plan
