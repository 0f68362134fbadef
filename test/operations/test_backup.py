"""Dumps, base backups and point-in-time recovery keep what lasts, and end what cannot."""

import time

import pytest

from core.support import assert_tree_is_sound, ephemeral, exists, wait_until_gone
from harness import wait_until
from harness.process import server_folder
from operations.support import Household, kept_alive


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


def base_backup(cluster, request):
    """A stopped copy that is not set up as a standby."""
    copy = cluster.standby({"archive_mode": "off"})
    request.addfinalizer(copy.destroy)
    (copy.data_folder / "standby.signal").unlink()
    return copy


def test_a_base_backup_that_is_simply_started_ends_sessions_once(private_db, request):
    household = Household(private_db, timeout="3s")
    with kept_alive(private_db, household.session):
        copy = base_backup(private_db.cluster, request)
    db = copy.start().database("test")
    household.assert_session_is_over(db)
    household.assert_lasting_state_is_kept(db)
    household.assert_a_successor_gets_higher_numbers(db)

    assert exists(copy.create_database("fresh").connect(), "/")
    session = ephemeral(db.connect(), "/later")
    copy.restart()
    db.connect().run("SELECT coord.heartbeat(%s)", session)
    copy.check_log()


@pytest.mark.parametrize("signal", ["recovery.signal", "standby.signal"])
def test_point_in_time_recovery_is_never_taken_for_lossless(new_cluster, request, signal):
    archive = server_folder()
    cluster = new_cluster({"archive_mode": "on", "archive_command": f"cp %p {archive}/%f",
                           "coord.lossless_failover": "on"})
    db = cluster.create_database("test")
    copy = base_backup(cluster, request)
    conn = db.connect()
    household = Household(db, timeout="3s")
    conn.run("SELECT pg_create_restore_point('wanted')")
    conn.run("SELECT coord.delete('/app', recursive => true), coord.close_session(%s)",
             household.session)
    household.token = conn.value("SELECT coord.try_lock('/locks/l', coord.open_session())")
    segment = conn.value("SELECT pg_walfile_name(pg_switch_wal())")
    wait_until(lambda: conn.value("SELECT last_archived_wal >= %s FROM pg_stat_archiver", segment))
    cluster.stop()

    (copy.data_folder / signal).touch(0o644)
    copy.settings.update(restore_command=f"cp {archive}/%f %p", recovery_target_name="wanted",
                         recovery_target_action="promote")
    db = copy.start().database("test")
    conn = db.connect()
    wait_until(lambda: conn.value("SELECT NOT pg_is_in_recovery()"), "the end of recovery")
    household.assert_session_is_over(db)
    household.assert_lasting_state_is_kept(db)
    household.assert_a_successor_gets_higher_numbers(db)
    copy.check_log()
