"""Who may do what, through every function and view."""

from core.support import changes, position


def test_installing_binds_to_nothing_that_the_schema_already_holds(cluster, request):
    db = cluster.create_database("decoys", extension=False)
    request.addfinalizer(lambda: cluster.drop_database("decoys"))
    conn = db.connect()
    conn.run("""CREATE SCHEMA coord;
                CREATE FUNCTION coord.generate_series(integer, smallint) RETURNS SETOF integer
                    LANGUAGE sql AS 'SELECT 0';
                CREATE FUNCTION coord.format(text, text, text, text) RETURNS text
                    LANGUAGE plpgsql AS $$ BEGIN RAISE 'the decoy ran'; END $$;
                CREATE EXTENSION pg_coord;
                SELECT coord.create('/a')""")
    assert conn.column("SELECT path FROM coord.nodes ORDER BY path") == ["/", "/a"]


def test_a_transaction_that_turns_read_only_after_a_write_commits(conn):
    before = position(conn)
    conn.run("BEGIN; SELECT coord.create('/a'); SET TRANSACTION READ ONLY; COMMIT")
    assert changes(conn, before) == [("created", "/a")]
