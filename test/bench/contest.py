"""The same loads on our ZooKeeper port and on ZooKeeper's, in turns."""

from functools import partial
from typing import Iterable, NamedTuple, Sequence

from .frame import Bench, ratio_at_least, ratio_at_most
from .generator import Load, Nodes, Result, Shape, generate, make, remove

SINGLY, PIPELINED = Shape(16, 1), Shape(16, 32)
WARMING_SHAPE = Shape(16, 8)

# Java compiles its hot paths only after many thousands of calls: most of them under any load,
# and a few more for each kind of request. Counting the first calls suits a slow machine too.
FIRST_WARMING = [("set", WARMING_SHAPE, 100_000), ("mix", WARMING_SHAPE, 100_000),
                 ("mix", SINGLY, 50_000)]
WARMING_SECONDS = 2
# What is left to warm then is caches, on both sides.
CACHE_WARMING_SECONDS = 0.3


class Race(NamedTuple):
    """A load at several shapes, with a row for each."""

    title: str
    load: Load
    shapes: Sequence[Shape] = (SINGLY, PIPELINED)
    with_p99: bool = False

    def rows_at(self, shape: Shape) -> list[str]:
        row = f"{self.title}, {shape}"
        return [row, f"{row}, p99"] if self.with_p99 else [row]


def gets_and_sets(what: str, nodes: Nodes, *shapes: Shape) -> list[Race]:
    return [Race(f"{load}Data of {what}", Load(load, nodes), shapes) for load in ("get", "set")]


def rows_of(races: Iterable[Race]) -> list[str]:
    return [row for race in races for shape in race.shapes for row in race.rows_at(shape)]


def warm(bench: Bench, port: int, load: Load, seconds: float, shape: Shape = WARMING_SHAPE) -> None:
    load.run(port, shape, seconds * min(bench.scale, 1))


def warm_java(bench: Bench, port: int) -> None:
    nodes = Nodes("/warming", 100)
    make(port, nodes)
    for load, shape, requests in FIRST_WARMING:
        generate(port, load, nodes, shape, operations=min(requests, bench.scaled(requests)))
    remove(port, nodes)


class Contest:
    """Nodes are made when a row first needs them, and on both sides alike."""

    def __init__(self, bench: Bench, our_port: int, their_port: int,
                 their_name: str = "ZooKeeper") -> None:
        self.bench = bench
        self.ports = our_port, their_port
        self.their_name = their_name
        self._made: set[Nodes] = set()
        self._warmed: set[Load] = set()

    def provide(self, nodes: Nodes) -> None:
        if nodes not in self._made:
            self._made.add(nodes)
            for port in self.ports:
                make(port, nodes)

    def prepare(self, load: Load, shape: Shape = WARMING_SHAPE) -> None:
        if load in self._warmed:
            return
        if not load.makes_its_nodes:
            self.provide(load.nodes)
        is_compiled = any(load.name == other.name for other in self._warmed)
        self._warmed.add(load)
        ours, theirs = self.ports
        warm(self.bench, theirs, load, CACHE_WARMING_SECONDS if is_compiled else WARMING_SECONDS,
             shape)
        warm(self.bench, ours, load, CACHE_WARMING_SECONDS, shape)

    def results(self, load: Load, shape: Shape) -> tuple[list[Result], list[Result]]:
        ours, theirs = (partial(load.run, port, shape, self.bench.seconds) for port in self.ports)
        return self.bench.in_turns(ours, theirs)

    def run(self, race: Race) -> None:
        for shape in race.shapes:
            rate_row, *p99_rows = rows = race.rows_at(shape)
            if not self.bench.wants(*rows):
                continue
            self.prepare(race.load, WARMING_SHAPE if PIPELINED in race.shapes else shape)
            ours, theirs = self.results(race.load, shape)
            unit = "sessions/s" if race.load.name == "session" else "requests/s"
            self.bench.report_medians(rate_row, unit, [run.rate for run in ours], self.their_name,
                                      [run.rate for run in theirs], ratio_at_least(2))
            for row in p99_rows:
                self.bench.report_medians(row, "ms", [run.p99_ms for run in ours], self.their_name,
                                          [run.p99_ms for run in theirs], ratio_at_most(1))
