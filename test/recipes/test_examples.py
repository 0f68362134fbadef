"""The programs in docs/examples, and the SQL of the manual's page, do what they say."""

import json
import re

import pytest

from harness import ROOT, wait_until
from recipes.clients import open_session

EXAMPLES = ROOT / "docs" / "examples"


def cut_connections(conn, application):
    assert all(conn.column("SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity "
                           "WHERE application_name = %s AND datname = current_database()",
                           application) or [False])


def test_job_runner(cluster, db, conn):
    def run_jobs():
        ids = conn.column("INSERT INTO jobs (task) VALUES ('a'), ('b'), ('c') RETURNING id")
        wait_until(lambda: conn.value("SELECT bool_and(done_by IS NOT NULL) FROM jobs"))
        return conn.rows("SELECT DISTINCT done_by, token FROM jobs WHERE id = ANY(%s)", ids)[0]

    cluster.configure({"coord.expiry_grace": "200ms"})
    conn.run("CREATE TABLE jobs (id serial PRIMARY KEY, task text, done_by text, token bigint)")
    first = db.client(EXAMPLES / "job_runner.py", "first", 4)
    assert first.read_line() == "primary"
    second = db.client(EXAMPLES / "job_runner.py", "second", 60)
    assert second.read_line() == "standby"
    runner, token = run_jobs()
    assert runner == "first"

    cut_connections(conn, "first")
    assert first.read_line() == "primary"
    assert run_jobs() == ("first", token)

    first.freeze()
    assert second.read_line() == "primary"
    first.thaw()
    assert first.read_line() == "deposed"
    while (line := first.read_line()) == "deposed":
        pass
    assert line == "standby"
    runner, new_token = run_jobs()
    assert runner == "second" and new_token > token


@pytest.mark.parametrize("log_is_trimmed", [False, True])
def test_cache(cluster, db, conn, log_is_trimmed):
    def await_state(config, instances):
        while json.loads(cache.read_line()) != {"config": config, "instances": instances}:
            pass

    def is_lost(position):
        return conn.value("SELECT log_start > %s FROM coord_store.history", position)

    conn.run("SELECT coord.put('/config/pool', '10')")
    cache = db.client(EXAMPLES / "cache.py", "api")
    await_state({"pool": "10"}, [])
    session = open_session(conn)
    conn.run("SELECT coord.register('api', %s, 'a:80')", session)
    await_state({"pool": "10"}, ["a:80"])

    cache.freeze()
    cut_connections(conn, "cache")
    conn.run("SELECT coord.delete('/config/pool'), coord.put('/config/big', repeat('x', 5000))")
    conn.run("SELECT coord.close_session(%s)", session)
    conn.run("SELECT coord.register('api', %s, 'b:80')", open_session(conn))
    if log_is_trimmed:
        missed = conn.value("SELECT coord.current_position()")
        cluster.configure({"coord.change_retention": "1s"})
        wait_until(lambda: conn.value("SELECT coord.increment('/tick')") and is_lost(missed))
    cache.thaw()

    await_state({"big": "x" * 5000}, ["b:80"])


def test_the_manuals_sql_runs(db, tmp_path):
    blocks = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "locks.md").read_text(), re.DOTALL)
    (tmp_path / "page.sql").write_text("".join(blocks))
    output = db.tool("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "-f", tmp_path / "page.sql")
    assert "INSERT 0 1" in output and "10.0.0.1:8080" in output
