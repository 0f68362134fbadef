"""ZooKeeper's protocol, beside a warmed ZooKeeper. Rows are connections x requests in flight."""

from harness import ZooKeeper
from harness.door import Door, door_settings

from .contest import PIPELINED, SINGLY, Contest, Race, gets_and_sets, rows_of, warm_java
from .frame import Bench, at_most, ratio_at_most
from .generator import Load, Nodes, Shape

TITLE = "ZooKeeper's protocol"


def races(bench: Bench) -> list[Race]:
    usual = Nodes("/load", bench.scaled(10_000))
    shapes = [*(Shape(clients, 1) for clients in bench.clients), PIPELINED]
    main = {"getData": Load("get", usual), "setData": Load("set", usual),
            "90/10 mix": Load("mix", usual),
            "sequential create": Load("create", Nodes("/queue", 1))}
    # Pipelining is left out where one request or reply fills a socket's buffer.
    return [
        *(Race(title, load, shapes, with_p99=True) for title, load in main.items()),
        Race("exists", Load("exists", usual)),
        Race("multi of 10", Load("multi", usual, batch=10)),
        Race("getChildren of 10", Load("children", Nodes("/few", 10))),
        Race(f"getChildren of {usual.count:,} nodes", Load("children", usual), [SINGLY]),
        Race("session open and close", Load("session", Nodes("/hot", 1)), [SINGLY]),
        Race("delete", Load("delete", Nodes("/doomed", bench.scaled(60_000) * bench.seconds))),
        *gets_and_sets("one hot node", Nodes("/hot", 1), SINGLY, PIPELINED),
        *gets_and_sets("10 B", Nodes("/small", usual.count, 10), SINGLY, PIPELINED),
        *gets_and_sets("1 KB", Nodes("/medium", usual.count, 1024), SINGLY, PIPELINED),
    ]


def large_races(bench: Bench) -> list[Race]:
    too_many_to_keep = Nodes("/larger", bench.scaled(2000), 102_400)
    return [Race(f"getData of 100 KB among {too_many_to_keep.count:,} nodes",
                 Load("get", too_many_to_keep), [SINGLY]),
            *gets_and_sets("100 KB", Nodes("/large", bench.scaled(100), 102_400), SINGLY)]


def measure_watchers(contest: Contest, row: str, watchers: int) -> None:
    load, shape = Load("watch", Nodes("/hot", 1)), Shape(watchers, 1)
    contest.prepare(load, shape)
    ours, theirs = ([run.median_ms for run in runs] for runs in contest.results(load, shape))
    contest.bench.report_medians(row, "ms", ours, "ZooKeeper", theirs, ratio_at_most(0.5))


def measure_beside_zookeeper(bench: Bench, door: Door, watchers_row: str, watchers: int) -> None:
    with ZooKeeper() as zookeeper:
        warm_java(bench, zookeeper.port)
        contest = Contest(bench, door.port, zookeeper.port)
        for race in races(bench):
            contest.run(race)
        if bench.wants(watchers_row):
            measure_watchers(contest, watchers_row, watchers)
        # Last, since both servers go on writing out gigabytes after them.
        for race in large_races(bench):
            contest.run(race)


def measure(bench: Bench) -> None:
    watchers, idlers = bench.scaled(1000), bench.scaled(10_000)
    watchers_row = f"one change reaching {watchers:,} watchers"
    if bench.wants(*rows_of(races(bench) + large_races(bench)), watchers_row):
        with bench.cluster(door_settings()) as cluster:
            measure_beside_zookeeper(bench, Door(cluster).install(), watchers_row, watchers)
            cluster.check_log()
    if bench.wants(f"memory with idle connections, {idlers:,}"):
        with bench.cluster(door_settings()) as cluster:
            door = Door(cluster).install()
            with door.idle_clients(idlers) as count:
                bench.report(f"memory with idle connections, {count:,}", "MB",
                             door.private_megabytes(), at_most(100))
            cluster.check_log()
