"""pg_coord_import beside its own reading of the same tree, and the memory that it takes."""

import os
import re
import subprocess
import time
from pathlib import Path

from kazoo.client import KazooClient

from harness import Database, Process, ZooKeeper, program

from .frame import Bench, excess_at_most, ratio_at_most

TITLE = "Importing"

CHILDREN = 1000
VALUE = b"v" * 100


def fill(server: ZooKeeper, nodes: int) -> None:
    client = KazooClient(server.address, timeout=40)
    client.start()
    for tenth in range(10):
        client.create(f"/t{tenth}")
    for number in range(max(nodes // CHILDREN, 1)):
        parent = f"/t{number % 10}/p{number}"
        transaction = client.transaction()
        transaction.create(parent)
        for child in range(1, CHILDREN):
            transaction.create(f"{parent}/node-{child}", VALUE)
        assert transaction.commit()[0] == parent
    client.stop()


def megabytes(pid: int, field: str) -> float:
    """From /proc; 0 once the process has ended."""
    try:
        found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return 0
    return int(found[1]) / 1024 if found else 0


def run_importer(db: Database, *arguments: str) -> tuple[float, float]:
    """Its seconds, and the most private memory that it and its backend were seen to hold."""
    peak = 0.0
    start = time.monotonic()
    with db.connect() as conn, Process([program("pg_coord_import"), "--quiet", *arguments],
                                       stdout=subprocess.DEVNULL,
                                       env={**os.environ, **db.environment}) as importer:
        while importer.is_running():
            backends = conn.column(
                "SELECT pid FROM pg_stat_activity WHERE application_name = 'pg_coord_import'")
            peak = max(peak, sum(megabytes(pid, "RssAnon") for pid in [importer.pid, *backends]))
            time.sleep(0.05)
        assert importer.wait() == 0
    return time.monotonic() - start, peak


def measure(bench: Bench) -> None:
    nodes = bench.scaled(1_000_000)
    speed, memory = f"import and verify {nodes:,} nodes", f"memory to import {nodes:,} nodes"
    if not bench.wants(speed, memory):
        return
    with ZooKeeper() as server, bench.cluster() as cluster:
        fill(server, nodes)
        peaks = {}

        def read(path: str = "/") -> float:
            return run_importer(cluster.database(), "--count", server.address + path)[0]

        def copy(path: str = "/") -> float:
            db = cluster.create_database("bench")
            seconds, peaks[path] = run_importer(db, server.address + path)
            cluster.drop_database("bench")
            return seconds

        copy("/t0")  # also warms ZooKeeper
        bench.compare(speed, "s", copy, "reading them (--count)", read, ratio_at_most(2))
        if "/" not in peaks:
            copy()
        bench.report(memory, "MB", peaks["/"], excess_at_most(16), "a tenth of them", peaks["/t0"])
