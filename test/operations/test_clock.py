"""The wall clock steps, under a server that runs on libfaketime."""

from pathlib import Path

import pytest

from core.support import ephemeral, exists, position, wait_until_gone
from harness import wait_until

DAY = 86400


class Clock:
    def __init__(self, db):
        self.db = db
        self.file = db.cluster.folder / "clock"
        self.file.write_text("+0")
        self.file.chmod(0o644)
        [library] = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")
        environment = db.cluster.server_environment
        environment.update(LD_PRELOAD=f"{environment.get('LD_PRELOAD', '')} {library}",
                           FAKETIME_TIMESTAMP_FILE=str(self.file), FAKETIME_NO_CACHE="1",
                           FAKETIME_DONT_FAKE_MONOTONIC="1", NO_FAKE_STAT="1")
        db.cluster.restart()

    def set(self, seconds_ahead):
        draft = self.file.with_suffix(".new")
        draft.write_text(f"{seconds_ahead:+}")
        draft.chmod(0o644)
        draft.replace(self.file)
        with self.db.connect() as conn:
            now = conn.value("SELECT extract(epoch FROM clock_timestamp())::float8")
        assert now == pytest.approx(self.file.stat().st_mtime + seconds_ahead, abs=60)


@pytest.fixture
def clock(private_db):
    return Clock(private_db)


def test_the_log_keeps_its_size_after_a_step_back(private_db, clock):
    private_db.cluster.configure({"coord.change_log_size": "64kB"})
    conn = private_db.connect()
    conn.run("SELECT coord.put('/a', '')")
    old = position(conn)
    clock.set(-DAY)
    for _ in range(100):
        conn.run("SELECT coord.put('/a', repeat('x', 4000))")
    wait_until(lambda: conn.value("SELECT min(position) FROM coord_store.log") > old, "a trim")


def test_a_step_back_does_not_delay_the_release_of_an_expired_session(private_db, clock):
    private_db.cluster.configure({"coord.expiry_grace": "1h"})
    conn, holder = private_db.connect(), private_db.connect()
    session = ephemeral(conn, "/a", "1s")
    with holder.transaction():
        holder.run("SELECT coord.set('/a', 'held')")
        wait_until(lambda: not conn.rows("SELECT FROM coord.sessions WHERE session = %s", session))
        clock.set(-DAY)
        assert exists(conn, "/a")
    wait_until_gone(conn, "/a")
