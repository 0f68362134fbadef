"""What other tests take for granted: crashes are real and noticed, and nothing is left running."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import Client, Notifications, wait_until

PLAIN = {"shared_preload_libraries": ""}


def test_a_crash_keeps_commits_and_needs_recovery(new_cluster):
    cluster = new_cluster(PLAIN)
    cluster.connect().run("CREATE TABLE kept AS SELECT 7")
    cluster.crash()
    cluster.start()
    assert cluster.connect().value("TABLE kept") == 7
    assert "automatic recovery in progress" in cluster.log()


def test_a_standby_follows_and_is_promoted(new_cluster):
    primary = new_cluster(PLAIN)
    standby = new_cluster(standby_of=primary)
    primary.connect().run("CREATE TABLE kept AS SELECT 7")
    standby.catch_up_with(primary)
    standby.promote()
    assert standby.connect().value("DELETE FROM kept RETURNING *") == 7


def test_a_crashed_backend_fails_the_log_check(new_cluster):
    cluster = new_cluster(PLAIN)
    os.kill(cluster.connect().pid, signal.SIGKILL)
    wait_until(lambda: "reinitializing" in cluster.log())
    with pytest.raises(AssertionError, match="terminated by signal 9"):
        cluster.check_log()


def test_notifications_arrive_during_and_between_queries(new_cluster):
    cluster = new_cluster(PLAIN)
    listener = cluster.connect()
    notifications = Notifications(listener)
    listener.run("LISTEN news; NOTIFY news, '1'")
    cluster.connect().run("NOTIFY news, '2'")
    assert notifications.take(2) == [1, 2]


def test_a_server_dies_with_the_process_that_started_it():
    owner = Client("""
        from harness import Cluster
        cluster = Cluster({"shared_preload_libraries": ""}).start()
        print(cluster.folder, cluster.socket_folder, sep="\\n")
        input()
    """, environment={})
    folder, socket_folder = Path(owner.read_line()), Path(owner.read_line())
    assert (folder / "data/postmaster.pid").exists()
    owner.kill()
    wait_until(lambda: not (folder / "data/postmaster.pid").exists(), "the server to stop")
    for left in (folder, socket_folder):
        shutil.rmtree(left)


def test_the_real_zookeeper_answers(zookeeper):
    assert zookeeper.ask("ruok") == "imok"
