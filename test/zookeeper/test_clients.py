"""Real clients: kazoo with its own tests, zkCli, the C client and Curator."""

import os
import re
import subprocess
import sys
from pathlib import Path

import kazoo
import pytest

from harness import ROOT, Process, in_background, in_parallel, raises_sqlstate, wait_until
from harness.process import run

HERE = Path(__file__).parent
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-cp", ":".join(
    f"/usr/share/java/{name}.jar" for name in (
        "slf4j-nop", "zookeeper", "commons-cli", "guava", "curator-client", "curator-framework",
        "curator-recipes"))]


@pytest.mark.time_limit(600)
def test_kazoo_passes_its_own_tests(tmp_path):
    """They mostly sleep, so several shares run at once."""
    suite, shares = Path(kazoo.__file__).parent / "tests", 4

    def run_share(share):
        output = run([sys.executable, "-m", "pytest", "-q", "-rs", "-p", "zookeeper.kazoo_suite",
                      "-p", "no:cacheprovider", "-W", "ignore", suite],
                     cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(ROOT / "test"),
                                        "KAZOO_SHARE": f"{share}/{shares}"})
        print(output)
        return int(re.findall(r"(\d+) passed", output)[-1])

    assert sum(in_parallel(shares, run_share)) >= 236


def test_zkcli(door, sql, home, tmp_path):
    sql.run("SELECT coord.create(%s, 'from sql')", f"{home}/sql")
    (tmp_path / "script").write_text("\n".join([
        "create /a hello", "create -s -e /a/n- x", "create -c /container", "create -t 60000 /ttl",
        "get /sql", "addWatch /a", "set -v 0 /a again", "set -v 0 /a stale", "ls -R /",
        "addauth digest ann:secret", "setAcl /a auth::cdrwa", "getAcl /a", "whoami",
        "getAllChildrenNumber /", "sync /", "deleteall /a", "reconfig -remove 1", "quit\n"]))
    with open(tmp_path / "script") as script, Process(
            [*JAVA, "org.apache.zookeeper.ZooKeeperMain", "-server", door.address + home],
            stdin=script, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as cli:
        output = cli.popen.communicate()[0]
    for expected in ("Created /a/n-0000000000", "from sql", "type:NodeDataChanged path:/a",
                     "version No is not valid : /a", "\n/ttl\n", "'digest,'ann:", "digest: ann",
                     "\n5\n", "Sync is OK", "Reconfig is disabled"):
        assert expected in output
    assert sql.column("SELECT name FROM coord.children(%s)", home) == ["container", "sql", "ttl"]


def test_the_c_client(door, zk, home, tmp_path):
    run(["gcc", "-Wall", "-Werror", HERE / "client.c", "-o", tmp_path / "client", "-lzookeeper_mt"])
    assert run([tmp_path / "client", door.address + home]).splitlines() == [
        "created /n-0000000000", "owned 1", "changed /n-0000000000", "again: bad version",
        "two at version 1", "2 children"]
    wait_until(lambda: zk.ok("children", home, False) == ["lasting"])


@pytest.fixture(scope="module")
def curator(shared_door):
    """curator(line) gives a line to Recipes.java and returns its answer."""
    with Process([*JAVA, HERE / "Recipes.java", shared_door.address],
                 stdin=subprocess.PIPE, stdout=subprocess.PIPE) as java:
        def ask(line):
            print(line, file=java.popen.stdin, flush=True)
            return java.popen.stdout.readline().strip()

        yield ask


@pytest.mark.parametrize("recipe, outcome", [
    ("election", "first second"), ("semaphore", "false true"), ("read-write", "false true"),
    ("counter", "42"), ("queue", "ab")])
def test_curator_recipe(curator, home, recipe, outcome):
    assert curator(f"{recipe} {home}/recipe") == outcome


def test_a_curator_cache_follows_sql_through_a_reconnect(curator, door, sql, home):
    assert curator(f"cache {home}") == f"NODE_CREATED {home}"
    for call, change in (("put(%s, 'a')", "CREATED"), ("put(%s, 'b')", "CHANGED"),
                         ("delete(%s)", "DELETED")):
        sql.run(f"SELECT coord.{call}", f"{home}/child")
        assert curator("next-change") == f"NODE_{change} {home}/child"

    # Taking over its session cuts its socket, and the Java client then sends setWatches2.
    [(session, secret)] = sql.rows("SELECT id, secret FROM coord_store.session "
                                   "JOIN coord.watches ON session = id WHERE path = %s", home)
    with door.connect(session=session, password=secret[16:]) as usurper:
        usurper.create(f"{home}/meanwhile")
        assert curator("next-change") == f"NODE_CREATED {home}/meanwhile"
    sql.run("SELECT coord.delete(%s)", f"{home}/meanwhile")
    assert curator("next-change") == f"NODE_DELETED {home}/meanwhile"


def test_a_curator_mutex_and_coord_lock_exclude_each_other(curator, door, zk, sql, home):
    lock = f"{home}/lock"
    session = sql.value("SELECT coord.open_session('10min')")

    def wait_for_a_queue():
        wait_until(lambda: zk.ok("exists", lock, False).children == 2)

    assert curator(f"acquire {lock} 30000") == "true"
    with raises_sqlstate("55P03"):
        sql.run("CALL coord.lock(%s, %s, '100ms')", lock, session)
    waiting = in_background(sql.value, "CALL coord.lock(%s, %s)", lock, session)
    wait_for_a_queue()
    assert not waiting.done()
    assert curator("release") == "released"
    assert sql.value("SELECT coord.fence(%s, %s)", lock, waiting.result(30))

    assert curator(f"acquire {lock} 100") == "false"
    waiting = in_background(curator, f"acquire {lock} 60000")
    wait_for_a_queue()
    assert not waiting.done()
    assert sql.value("SELECT coord.unlock(%s, %s)", lock, session)
    assert waiting.result(30) == "true"
    assert sql.value("SELECT coord.try_lock(%s, %s)", lock, session) is None
