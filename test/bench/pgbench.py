"""Throughput of a SQL script, by pgbench with prepared statements."""

import os
import re
import tempfile

from harness import Database


def pgbench(database: Database, script: str, clients: int, seconds: int, user: str = "postgres",
            *, tcp: bool = False, **variables: object) -> float:
    """Runs of the script a second. Each client starts with the variables given."""
    threads = min(clients, max(1, len(os.sched_getaffinity(0)) // 2))
    with tempfile.NamedTemporaryFile("w", suffix=".sql") as file:
        print(script, file=file, flush=True)
        output = database.tool(
            "pgbench", "--no-vacuum", "--protocol=prepared", f"--client={clients}",
            f"--jobs={threads}", f"--time={seconds}", f"--username={user}", f"--file={file.name}",
            *(["--host=127.0.0.1"] if tcp else []),
            *(f"--define={name}={value}" for name, value in variables.items()))
    [rate] = re.findall(r"^tps = ([\d.]+)", output, re.MULTILINE)
    return float(rate)
