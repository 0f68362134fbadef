"""Dumps, base backups and point-in-time recovery keep what lasts, and end what cannot."""

import time

from core.support import assert_tree_is_sound, ephemeral, wait_until_gone


def test_a_restore_row_by_row_is_not_raced_for_the_root(db, conn, cluster, request):
    ephemeral(conn, "/member")
    conn.run("SELECT coord.create('/brief', ttl => '2s'), coord.set('/', 'root')")
    dump = db.tool("pg_dump", "--data-only", "--inserts")
    rows = [line for line in dump.splitlines() if line.startswith("INSERT")]
    [root] = [row for row in rows if "'/'," in row]

    conn = cluster.create_database("restored").connect()
    request.addfinalizer(lambda: cluster.drop_database("restored"))
    for row in rows:
        if row != root:
            conn.run(row)
    time.sleep(0.3)  # For the worker to find the nodes.
    conn.run(root)
    wait_until_gone(conn, "/member")
    wait_until_gone(conn, "/brief")
    assert conn.value("SELECT coord.get_text('/')") == "root"
    assert_tree_is_sound(conn)
