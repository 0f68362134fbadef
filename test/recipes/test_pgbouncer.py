"""Locks belong to sessions and not to connections, so they work through a transaction pool."""

import subprocess

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from harness import Connection, Process, in_background, program, wait_until
from harness.process import server_folder
from recipes.clients import PATH, hold, open_session, queue, unlock


@pytest.fixture
def pooled(db):
    """Makes connections through PgBouncer in transaction mode."""
    folder, sockets = server_folder(), db.cluster.socket_folder
    (folder / "users").write_text('"postgres" ""\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n{db.name} = host={sockets} port={db.cluster.port}\n"
        f"[pgbouncer]\npool_mode = transaction\nunix_socket_dir = {sockets}\nlisten_port = 6432\n"
        "auth_type = trust\nauth_file = users\n")
    for file in folder.iterdir():
        file.chmod(0o644)
    connections = []

    def connect(autocommit=True):
        try:
            connections.append(Connection.connect(make_conninfo(db.dsn, port=6432),
                                                  autocommit=autocommit, prepare_threshold=None))
        except psycopg.OperationalError:
            return None
        return connections[-1]

    with Process([program("pgbouncer"), "pgbouncer.ini"], unprivileged=True, cwd=folder,
                 stderr=subprocess.DEVNULL):
        wait_until(connect, "PgBouncer to start")
        yield connect
    for connection in connections:
        connection.close()


def test_each_step_may_run_on_another_backend(pooled):
    client = pooled()
    backends = set()

    def step(query, *parameters):
        """Runs the query, and then keeps the backend that the pool would hand out next busy."""
        value = client.value(query, *parameters)
        backends.add(pooled(autocommit=False).value("SELECT pg_backend_pid()"))
        return value

    session = step("SELECT coord.open_session('1h')")
    token = step("CALL coord.lock(%s, %s)", PATH, session)
    step("SELECT coord.heartbeat(%s)", session)
    assert step("SELECT coord.fence(%s, %s)", PATH, token)
    assert step("SELECT coord.try_lock(%s, %s)", PATH, session) == token
    assert step("SELECT coord.unlock(%s, %s)", PATH, session)
    assert len(backends) == 6
    assert queue(client) == []


def test_a_waiter_sleeps_and_wakes_through_the_pool(pooled):
    holder, waiter = pooled(), pooled()
    session, token = hold(holder)
    waiting = open_session(waiter)
    call = in_background(waiter.value, "CALL coord.lock(%s, %s)", PATH, waiting)
    wait_until(lambda: queue(holder) == [session, waiting])

    unlock(holder, session)
    assert call.result(timeout=30) > token


def test_a_waiter_that_drops_off_the_pool_leaves_the_queue(pooled):
    holder, waiter = pooled(), pooled()
    session, _ = hold(holder)
    waiting = open_session(waiter)
    waiter.pgconn.send_query(f"CALL coord.lock('{PATH}', {waiting})".encode())
    wait_until(lambda: queue(holder) == [session, waiting])

    waiter.close()
    wait_until(lambda: queue(holder) == [session])
