"""The longest time without an answer when the primary dies, beside three ZooKeepers.

Clients try the next server at once, so the pause is the servers' and not a client's back-off.
"""

import itertools
import time
from contextlib import suppress
from statistics import median
from threading import Event
from typing import Callable, Iterator, Optional, Sequence

import psycopg

from harness import Connection, in_background, wait_until
from harness.patroni import PATIENCE, TIMING, Machine, Patroni
from harness.wire import Wire
from harness.zookeeper import Ensemble

from .frame import Bench

TITLE = "Failover"

INTERVAL = 0.005

# Each yields whether one more attempt was answered.
Attempts = Iterator[bool]


def over_sql(dsn: str, query: str) -> Attempts:
    while True:
        with suppress(psycopg.OperationalError), Connection.connect(dsn, autocommit=True) as conn:
            while True:
                conn.execute(query)
                yield True
        yield False


def over_wire(ports: Sequence[int], *request: object) -> Attempts:
    """One session throughout."""
    last: Optional[Wire] = None
    for port in itertools.cycle(ports):
        with suppress(OSError):
            last = Wire(port) if last is None else Wire(
                port, session=last.session, password=last.password, zxid=last.zxid)
            assert last.session, "the session has expired"
            with last:
                while True:
                    last.ok(*request)
                    yield True
        yield False


def pauses(clients: Sequence[Attempts], fault: Callable[[], None]) -> list[float]:
    """In milliseconds, for each client."""
    answers: list[list[float]] = [[] for _ in clients]
    done = Event()

    def run(client: Attempts, times: list[float]) -> None:
        while not done.wait(INTERVAL):
            if next(client):
                times.append(time.monotonic())

    def await_answers() -> None:
        goals = [len(times) + 100 for times in answers]
        wait_until(lambda: any(thread.done() for thread in threads) or all(
            len(times) >= goal for times, goal in zip(answers, goals)), "answers", PATIENCE)

    threads = [in_background(run, *pair) for pair in zip(clients, answers)]
    await_answers()
    fault()
    await_answers()
    done.set()
    for thread in threads:
        thread.result()
    return [1000 * max(b - a for a, b in itertools.pairwise(times)) for times in answers]


def zookeeper_pauses(ensemble: Ensemble) -> list[float]:
    leader = ensemble.leader()
    ports = [server.port for server in ensemble.servers if server is not leader]
    write, read = pauses([over_wire(ports, "set", "/", b"x", -1),
                          over_wire(ports, "get", "/", False)], leader.stop)
    ensemble.revive(leader)
    return [write, write, read]


def our_pauses(patroni: Patroni, fault: Callable[[Machine], None]) -> list[float]:
    patroni.wait_until_whole()
    primary = patroni.find("primary")
    found = pauses([
        over_sql(patroni.dsn(), "SELECT coord.set('/', 'x')"),
        over_wire([machine.zookeeper_port for machine in patroni.machines], "set", "/", b"x", -1),
        over_sql(patroni.dsn("prefer-standby"), "SELECT coord.get('/')")], lambda: fault(primary))
    if fault is Machine.kill:
        primary.start()
    return found


def measure(bench: Bench) -> None:
    faults: dict[str, Callable[[Machine], None]] = {
        f"the primary's machine dies (Patroni's ttl {TIMING['ttl']} s)": Machine.kill,
        "its PostgreSQL dies": Machine.kill_postgresql}
    rows = {name: [f"pause of {client} when {name}"
                   for client in ("SQL writes", "wire writes", "reads on a standby")]
            for name in faults}
    wanted = [name for name in faults if bench.wants(*rows[name])]
    if not wanted:
        return

    with Ensemble() as ensemble:
        theirs = [zookeeper_pauses(ensemble) for _ in range(bench.rounds)]
    with Patroni({"fsync": "on"}) as patroni:
        for name in wanted:
            ours = [our_pauses(patroni, faults[name]) for _ in range(bench.rounds)]
            for row, figures, baseline in zip(rows[name], zip(*ours), zip(*theirs)):
                bench.report(row, "ms", median(figures), None, "3 ZooKeepers, leader killed",
                             median(baseline))
