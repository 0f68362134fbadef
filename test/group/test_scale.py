"""Work grows no faster than the job. It is counted in rows read, not in time."""

from group.support import Member, create_topic


def rows_read(conn, query):
    """From the tables that have a row for each partition, and their indexes."""
    so_far = ("SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class "
              "WHERE relnamespace = 'coord_store'::regnamespace "
              "AND relname ~ '^(partition|group_offset|claim)'")
    with conn.transaction():
        before = conn.value(so_far)
        conn.run(query)
        return conn.value(so_far) - before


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
        read = {view: rows_read(conn, f"SELECT count(v) FROM coord.{view} v")
                for view in ("offsets", "members", "assignments", "groups")}
        assert max(read.values()) < 10 * (1000 + 400 * 4), read


def test_batches_in_one_transaction_do_not_reread_each_other(conn):
    create_topic(conn, 2)
    member = Member(conn)
    calls = 2000
    assert rows_read(conn, f"""
        SELECT coord.commit_offsets('g', 't', '{{0,1}}', ARRAY[i, i], {member.session})
        FROM generate_series(1, {calls}) i""") < 15 * calls
    assert conn.column("SELECT next_offset FROM coord.offsets") == [calls, calls]
