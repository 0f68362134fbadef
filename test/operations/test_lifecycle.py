"""The extension and its database come and go, and worker slots run out."""

from core.support import ephemeral, exists, wait_until_gone, worker_pids
from harness import in_background, stays_true, wait_until


def test_the_worker_leaves_with_the_extension(db, conn):
    ephemeral(conn, "/a", "100ms")
    wait_until_gone(conn, "/a")
    conn.run("DROP EXTENSION pg_coord")
    wait_until(lambda: not worker_pids(conn, db), "the worker to leave")
