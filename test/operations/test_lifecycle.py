"""The extension and its database come and go, and worker slots run out."""

from core.support import ephemeral, exists, wait_until_gone, worker_pids
from harness import in_background, stays_true, wait_until


def test_the_worker_leaves_with_the_extension(db, conn):
    ephemeral(conn, "/a", "100ms")
    wait_until_gone(conn, "/a")
    conn.run("DROP EXTENSION pg_coord")
    wait_until(lambda: not worker_pids(conn, db), "the worker to leave")


def test_without_any_worker_slot_the_log_says_so_and_expiry_catches_up(new_cluster):
    cluster = new_cluster({"max_worker_processes": 2, "max_logical_replication_workers": 0})
    hog, admin = cluster.connect(), cluster.connect()
    hog.run("""SELECT set_config(name, 'on', false) FROM pg_settings
               WHERE name IN ('force_parallel_mode', 'debug_parallel_query')""")

    def hog_takes_the_slot():
        query = in_background(hog.run, "SELECT pg_sleep(600)")
        wait_until(lambda: admin.column("SELECT 1 FROM pg_stat_activity "
                                        "WHERE wait_event = 'PgSleep'"))
        if admin.column("SELECT 1 FROM pg_stat_activity WHERE leader_pid = %s", hog.pid):
            return True
        hog.cancel()
        query.exception()

    wait_until(hog_takes_the_slot)
    conn = cluster.create_database("starved").connect()
    ephemeral(conn, "/a", "100ms")
    wait_until(lambda: "Raise max_worker_processes" in cluster.log(), "a complaint")
    assert stays_true(lambda: exists(conn, "/a"), 0.3)
    hog.cancel()
    wait_until_gone(conn, "/a")
