"""One trial: start everything, inject faults, let it settle, and check what was recorded."""

import json
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from psycopg.rows import namedtuple_row

from harness import BUILD, wait_until

from .checkers import check
from .deployment import CAST, PATIENCE, Deployment
from .history import History
from .nemesis import Nemesis
from .sql_door import SqlDoor
from .workloads import REGISTERS

LEFTOVERS = """
    SELECT 'node ' || path FROM coord.nodes WHERE session IS NOT NULL
    UNION ALL SELECT 'session ' || id FROM coord_store.session
    UNION ALL SELECT 'watch ' || id FROM coord_store.watch
    UNION ALL SELECT 'contender ' || token FROM coord_store.contender
    UNION ALL SELECT 'member ' || session FROM coord.members
"""


@dataclass
class Verdict:
    folder: Path
    history: History
    faults: Counter
    problems: dict

    def __str__(self):
        return "\n".join([f"The history and the servers' logs are in {self.folder}", *(
            f"{name}: {problem}"
            for name, found in self.problems.items() for problem in found[:5])])


def read_registers(site):
    """These reads are part of the history, so a lost write makes it non-linearizable."""
    door, versions = SqlDoor(site.primary.database().dsn), {}
    for path in REGISTERS:
        with site.recorder.op("read", path=path) as op:
            op.value, op.version, op.revision = door.read(path)
        versions[path] = op.version
    door.close()
    return versions


def settle(site, patience):
    """Stops the writers, lets the others catch up, kills them all, and reads what is left."""
    writers = [client for client, workload in site.clients.items() if workload.writes]
    assert not site.ask(writers, "stop")
    behind = site.ask([client for client in site.clients if client not in writers],
                      "catch up " + json.dumps(read_registers(site)), patience)
    for client in site.clients:
        client.kill()

    with site.primary.connect(row_factory=namedtuple_row) as connection:
        with suppress(TimeoutError):
            wait_until(lambda: not connection.rows(LEFTOVERS), timeout=patience)
        return SimpleNamespace(
            behind=behind, leftovers=connection.column(LEFTOVERS),
            queue=dict(connection.rows("SELECT right(name, 10)::int AS suffix, "
                                       "convert_from(data, 'UTF8') FROM coord.children('/queue')")),
            ledger=connection.rows("SELECT * FROM ledger ORDER BY number"),
            produced=connection.rows("SELECT * FROM produced ORDER BY partition, at"),
            consumed=connection.rows("SELECT * FROM consumed ORDER BY partition, at"))


def run_trial(name, seed, synchronous, inject, patience=PATIENCE):
    """inject(nemesis) brings the faults. What was recorded is left in build/faults/NAME."""
    folder = BUILD / "faults" / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with Deployment(folder, seed, synchronous) as site:
        nemesis = Nemesis(site, seed)
        site.start_servers()
        try:
            for workload in CAST:
                site.start_client(workload)
            site.await_recovery()
            inject(nemesis)
            history = History.read(folder, settle(site, patience))
        finally:
            for number, server in enumerate(site.servers):
                shutil.copy(server.log_file, folder / f"server-{number}.log")
        for server in site.servers:
            server.check_log()
    return Verdict(folder, history, nemesis.counts, check(history))


def strikes(count):
    def inject(nemesis):
        for _ in range(count):
            nemesis.strike()

    return inject
