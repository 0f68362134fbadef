"""ZooKeeper's protocol, beside a warmed ZooKeeper. Rows are connections x requests in flight."""

from functools import partial

from harness import BUILD, ROOT, ZooKeeper
from harness.door import Door, door_settings
from harness.process import run

from .frame import Bench, at_most, ratio_at_least

LOADS = {"getData": "get", "setData": "set", "90/10 mix": "mix", "sequential create": "create"}
GENERATOR = BUILD / "zookeeper_load"

# Java compiles its hot paths only after many thousands of calls.
WARMING_SECONDS = 3


def rate(port: int, load: str, connections: int, in_flight: int, seconds: int, nodes: int) -> float:
    return float(run([GENERATOR, port, load, connections, in_flight, seconds, nodes]))


def measure_rates(bench: Bench, door: Door) -> None:
    shapes = [*((clients, 1) for clients in bench.clients), (16, 32)]
    rows = {f"{name}, {connections}x{in_flight}": (load, connections, in_flight)
            for name, load in LOADS.items() for connections, in_flight in shapes}
    if not bench.wants(*rows):
        return
    run(["gcc", "-O2", "-Isrc", "test/bench/zookeeper_load.c", "-o", GENERATOR], cwd=ROOT)
    nodes, warmed = bench.scaled(10_000), set()
    with ZooKeeper() as zookeeper:
        for row, (load, connections, in_flight) in rows.items():
            if bench.wants(row) and load not in warmed:
                warmed.add(load)
                rate(zookeeper.port, load, 16, 8, WARMING_SECONDS, nodes)
                rate(door.port, load, 16, 8, 1, nodes)
            ours, theirs = (partial(rate, port, load, connections, in_flight, bench.seconds, nodes)
                            for port in (door.port, zookeeper.port))
            bench.compare(row, "requests/s", ours, "ZooKeeper", theirs, ratio_at_least(2))


def measure(bench: Bench) -> None:
    with bench.cluster(door_settings()) as cluster:
        door = Door(cluster).install()
        measure_rates(bench, door)
        if bench.wants("memory with idle connections"):
            with door.idle_clients(bench.scaled(10_000)) as count:
                bench.report(f"memory with idle connections, {count:,}", "MB",
                             door.private_megabytes(), at_most(100))
        cluster.check_log()
