"""Nodes, sessions and watches from SQL, beside the bare statements that they resemble."""

import time
from functools import partial
from statistics import median, quantiles
from typing import Callable

from harness import Connection, Database, Notifications, wait_until
from harness.cluster import Settings

from .frame import USER, Bench, at_most, excess_at_most, ratio_at_least
from .pgbench import pgbench

TITLE = "Nodes, sessions and watches from SQL"

VALUE = "convert_to(repeat('x', 100), 'UTF8')"
CONSTANT_VALUE = "'" + "y" * 100 + "'::bytea"

PICK = "\\set n random(1, :nodes)\n"
GET = PICK + "SELECT data, version FROM coord.get('/nodes/' || :n)"
BARE_SELECT = PICK + "SELECT data, version FROM bare WHERE path = '/nodes/' || :n"
SET = PICK + f"SELECT coord.set('/nodes/' || :n, {CONSTANT_VALUE})"
BARE_UPDATE = PICK + (f"UPDATE bare SET data = {CONSTANT_VALUE}, version = version + 1 "
                      "WHERE path = '/nodes/' || :n RETURNING version")
OPEN_ONCE = "\\if :session = 0\nSELECT coord.open_session('1h') AS session \\gset\n\\endif\n"


def prepare(db: Database) -> Connection:
    with db.connect() as owner:
        owner.run(f"GRANT USAGE ON SCHEMA coord TO {USER}; GRANT ALL ON SCHEMA public TO {USER}")
    conn = db.connect(user=USER)
    conn.run('CREATE TABLE bare (path text COLLATE "C" PRIMARY KEY, data bytea, version int)')
    return conn


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def samples(action: Callable[[], object], seconds: float) -> list[float]:
    end = time.monotonic() + seconds
    taken = []
    while time.monotonic() < end:
        taken.append(milliseconds(action))
    return taken


def compare_rates(bench: Bench, db: Database, name: str, ours: str, baseline_name: str,
                  baseline: str, ratio: float, **variables: int) -> None:
    for clients, row in zip(bench.clients, rate_rows(bench, name)):
        rate = partial(pgbench, db, clients=clients, seconds=bench.seconds, user=USER, **variables)
        bench.compare(row, "calls/s", partial(rate, ours), baseline_name, partial(rate, baseline),
                      ratio_at_least(ratio))


def rate_rows(bench: Bench, *names: str) -> list[str]:
    return [f"{name}, {clients} client{'s' * (clients != 1)}"
            for name in names for clients in bench.clients]


def measure_heartbeat(bench: Bench, db: Database) -> None:
    conn = prepare(db)
    session = conn.value("SELECT coord.open_session('1h')")
    [plan] = conn.value(f"EXPLAIN (ANALYZE, WAL, FORMAT JSON) SELECT coord.heartbeat({session})"
                        " FROM generate_series(1, 1000)")
    bench.report("WAL of 1,000 heartbeats", "bytes", plan["Plan"]["WAL Bytes"], at_most(0))
    compare_rates(bench, db, "heartbeat", OPEN_ONCE + "SELECT coord.heartbeat(:session)",
                  "SELECT 1", OPEN_ONCE + "SELECT 1", 0.85, session=0)


def measure_nodes(bench: Bench, db: Database, nodes: int) -> None:
    watches = bench.scaled(100_000)
    load, get, set_ = (f"{verb}, {nodes:,} nodes" for verb in ("create in bulk", "get", "set"))
    watched_set = f"{set_}, {watches:,} watches elsewhere"
    if not bench.wants(load, *rate_rows(bench, get, set_, watched_set)):
        return
    conn = prepare(db)

    def rate_of_loading(statement: str) -> float:
        query = f"{statement} FROM generate_series(1, {nodes}) n"
        return nodes * 1000 / milliseconds(lambda: conn.run(query))

    conn.run("SELECT coord.create('/nodes')")
    bench.report(load, "nodes/s",
                 rate_of_loading(f"SELECT count(coord.create('/nodes/' || n, {VALUE}))"), None,
                 "INSERT", rate_of_loading(f"INSERT INTO bare SELECT '/nodes/' || n, {VALUE}, 0"))
    for command in ("VACUUM ANALYZE", "CHECKPOINT"):
        db.connect().run(command)

    compare_rates(bench, db, get, GET, "indexed SELECT", BARE_SELECT, 0.85, nodes=nodes)
    compare_rates(bench, db, set_, SET, "UPDATE", BARE_UPDATE, 0.8, nodes=nodes)
    if bench.wants(*rate_rows(bench, watched_set)):
        conn.run("SELECT count(coord.watch('/elsewhere/' || n, %s)) FROM generate_series(1, %s) n",
                 conn.value("SELECT coord.open_session('1h')"), watches)
        compare_rates(bench, db, watched_set, SET, "UPDATE", BARE_UPDATE, 0.8, nodes=nodes)


def measure_notification(bench: Bench, db: Database) -> None:
    """Both sides are timed from sending a durable write to its arrival on another connection."""
    writer, listener = prepare(db), db.connect(user=USER)
    writer.run("INSERT INTO bare VALUES ('/node', '', 0); SELECT coord.create('/node')")
    session = listener.value("SELECT coord.open_session('1h')")
    notifications = Notifications(listener, session)
    listener.run("LISTEN bare")
    listener.run("SELECT coord.watch('/node', %s)", session)

    def latency(write: str) -> float:
        def write_and_hear() -> None:
            writer.run(write)
            notifications.next()

        return median(samples(write_and_hear, bench.seconds))

    bench.compare(
        "write to notification, median", "ms", lambda: latency("SELECT coord.set('/node', 'x')"),
        "UPDATE with NOTIFY", lambda: latency(
            "UPDATE bare SET version = version + 1 RETURNING pg_notify('bare', version::text)"),
        excess_at_most(1))


def measure_expiry(bench: Bench, db: Database) -> None:
    row = "deadline to removal of an ephemeral node, worst of 20"
    if not bench.wants(row):
        return
    conn = prepare(db)

    def live_and_die() -> None:
        conn.run("SELECT coord.create('/node', session => coord.open_session('200ms'))")
        while conn.value("SELECT coord.exists('/node')"):
            time.sleep(0.001)

    bench.report(row, "ms", max(milliseconds(live_and_die) for _ in range(20)) - 200, at_most(100))


def measure_mass_expiry(bench: Bench, db: Database) -> None:
    count = bench.scaled(100_000)
    duration = f"expiry of {count:,} sessions, each with a node"
    delay = f"heartbeat while {count:,} sessions expire, 99th percentile"
    if not bench.wants(duration, delay):
        return
    conn, timeout = prepare(db), 3
    live = conn.value("SELECT coord.open_session('1h')")
    beat = partial(conn.run, "SELECT coord.heartbeat(%s)", live)
    quiet = samples(beat, bench.seconds)

    conn.run("SELECT coord.create('/mass')")
    conn.run("""SELECT count(coord.create('/mass/' || n, session => coord.open_session(%s)))
                FROM generate_series(1, %s) n""", f"{timeout}s", count)
    deadline = time.monotonic() + timeout
    wait_until(lambda: time.monotonic() > deadline)
    busy = samples(beat, 0.1)
    while conn.value("SELECT num_children FROM coord.get('/mass')"):
        busy += samples(beat, 0.1)
    bench.report(duration, "s", time.monotonic() - deadline)
    bench.report(delay, "ms", quantiles(busy, n=100)[-1], excess_at_most(1),
                 "heartbeat on an idle server", quantiles(quiet, n=100)[-1])


def measure_shared_memory(bench: Bench) -> None:
    """All that loading the library adds. The places for sessions are reserved at start."""
    count = bench.scaled(100_000)
    row = f"shared memory with room for {count:,} sessions"

    def megabytes(settings: Settings) -> float:
        with bench.cluster(settings) as cluster:
            return float(cluster.connect().value(
                "SELECT sum(allocated_size) / 2 ^ 20 FROM pg_shmem_allocations"))

    if bench.wants(row):
        added = (megabytes({"coord.max_sessions": count})
                 - megabytes({"shared_preload_libraries": ""}))
        bench.report(row, "MB", added, at_most(32))


def measure(bench: Bench) -> None:
    measure_shared_memory(bench)
    parts: list[Callable[[Bench, Database], None]] = [
        measure_heartbeat, measure_notification, measure_expiry, measure_mass_expiry,
        partial(measure_nodes, nodes=bench.scaled(10_000)),
        partial(measure_nodes, nodes=bench.scaled(1_000_000)),
    ]
    with bench.cluster({"coord.max_sessions": bench.scaled(100_000) + 1000}) as cluster:
        cluster.connect().run(f"CREATE ROLE {USER} LOGIN")
        for number, part in enumerate(parts):
            db = cluster.create_database(f"bench_{number}")
            part(bench, db)
            cluster.drop_database(db.name)
        cluster.check_log()
