"""Offsets beside ZooKeeper's nodes, the uniform assignor, and how rebalancing grows with size."""

import random
import time
from functools import cache, partial
from pathlib import Path
from typing import Callable, NamedTuple

from harness import BUILD, ROOT, Cluster, Connection, Database, ZooKeeper, pg_config
from harness.process import run

from .frame import USER, Bench, ratio_at_least, ratio_at_most
from .generator import Nodes, Shape, generate, make
from .pgbench import pgbench
from .scaling import LEVEL, TENTH, cpu_ms, each, prepared, time_lookups

TITLE = "Offsets and groups"

MEMBERS = 16
BATCH = 100

# Each client is a member, and commits the partitions that the group gave it.
COMMIT = """\
\\if :session = 0
SELECT session, partitions FROM member WHERE number = :client_id \\gset
\\endif
\\set next :next + 1
SELECT coord.commit_offsets('readers', 'log', :partitions, array_fill(:next::bigint, '{100}'),
                            :session)"""

# Connections, requests in flight on each, and nodes written by a request.
ZOOKEEPER_WAYS = {"set": [(MEMBERS, BATCH, 1)], "multi": [(MEMBERS, 1, BATCH), (MEMBERS, 4, BATCH)]}
OFFSET_NODES = Nodes("/offsets", MEMBERS * BATCH, value_bytes=8)

JOINS = 20


class Crowd(NamedTuple):
    """A kind of group, for any number of members."""
    name: str
    assignor: str
    sizes: Callable[[int], list[int]]  # of the topics, given the number of members
    choose: Callable[[int, int], list[int]]  # a member's topics, given its number and theirs


CROWDS = [
    Crowd("one subscription", "uniform", lambda n: [10 * n], lambda member, topics: [0]),
    Crowd("two subscriptions", "uniform", lambda n: [7 * n, 3 * n],
          lambda member, topics: [0, 1][:1 + member % 2]),
    Crowd("random subscriptions", "uniform", lambda n: [100] * max(1, n // 10),
          lambda member, topics: random.Random(member).choices(range(topics), k=5)),
    Crowd("range", "range", lambda n: [21 * n // 2], lambda member, topics: [0]),
    Crowd("range with idle members", "range", lambda n: [max(1, n // 2)] * 20,
          lambda member, topics: list(range(topics))),
]


@cache
def program(name: str) -> Path:
    run(["gcc", "-O2", "-D_GNU_SOURCE", "-Isrc", "-isystem", pg_config("--includedir-server"),
         f"test/bench/{name}.c", "-o", BUILD / name,
         "-L", pg_config("--pkglibdir"), "-lpgcommon", "-lpgport", "-lm"], cwd=ROOT)
    return BUILD / name


def open_sessions(conn: Connection, count: int) -> list[int]:
    return conn.column("SELECT coord.open_session('1h') FROM generate_series(1, %s)", count)


def release_revoking(conn: Connection, group: str, session: int) -> None:
    conn.run("""SELECT coord.release(%s, %s, topic, array_agg(partition))
                FROM coord.assignment(%s, %s) WHERE state = 'revoking' GROUP BY topic""",
             group, session, group, session)


def form_group(conn: Connection, group: str, topic: str, sessions: list[int]) -> None:
    """All join, and then each releases what it must."""
    for session in sessions:
        conn.run("SELECT coord.join_group(%s, %s, ARRAY[%s])", group, session, topic)
    for session in sessions:
        release_revoking(conn, group, session)


def zookeeper_rate(zookeeper: ZooKeeper, load: str, seconds: int) -> float:
    return max(batch * generate(zookeeper.port, load, OFFSET_NODES, Shape(connections, in_flight),
                                seconds, batch=batch).rate
               for connections, in_flight, batch in ZOOKEEPER_WAYS[load])


def measure_commits(bench: Bench, db: Database) -> None:
    rows = {"set": f"commit_offsets, {MEMBERS} members, {BATCH} a call, beside setData",
            "multi": f"commit_offsets, {MEMBERS} members, {BATCH} a call, beside multi"}
    if not bench.wants(*rows.values()):
        return
    conn = db.connect(user=USER)
    conn.run("SELECT coord.create_topic('log', %s)", MEMBERS * BATCH)
    form_group(conn, "readers", "log", open_sessions(conn, MEMBERS))
    conn.run("""CREATE TABLE member AS
                SELECT rank() OVER (ORDER BY session) - 1 AS number, session,
                       array_agg(partition) AS partitions
                FROM coord.assignments GROUP BY session""")

    def ours() -> float:
        start = conn.value("SELECT max(next_offset) FROM coord.offsets")
        return BATCH * pgbench(db, COMMIT, MEMBERS, bench.seconds, USER, session=0, next=start)

    with ZooKeeper() as zookeeper:
        make(zookeeper.port, OFFSET_NODES)
        for load, row in rows.items():
            if bench.wants(row):
                zookeeper_rate(zookeeper, load, 3)  # Lets Java compile it.
            bench.compare(row, "offsets/s", ours, f"ZooKeeper, {load}",
                          partial(zookeeper_rate, zookeeper, load, bench.seconds),
                          ratio_at_least(4))


def measure_assignor(bench: Bench) -> None:
    def milliseconds(shape: str, change: str, members: int) -> list[float]:
        return [float(word) for word in run([program("assignors"), shape, change, members]).split()]

    for change in ("fresh", "join"):
        row = f"uniform, 100,000 partitions, 10,000 members, {change}"
        if bench.wants(row):
            ours, plain = milliseconds("same", change, 10_000)
            bench.report(row, "ms", ours, ratio_at_most(5), "one plain pass", plain)
        for shape in ("random", "ring"):
            if bench.wants(mixed := f"{row}, {shape} subscriptions"):
                bench.report(mixed, "ms", milliseconds(shape, change, 10_000)[0], None,
                             "a tenth of both", milliseconds(shape, change, 1_000)[0])


def settling_time(db: Database, members: int) -> float:
    with db.connect(user=USER) as conn:
        name = f"settling-{time.monotonic_ns()}"
        conn.run("SELECT coord.create_topic(%s, %s)", name, members * 10)
        sessions = open_sessions(conn, members)
        start = time.perf_counter()
        form_group(conn, name, name, sessions)
        elapsed = time.perf_counter() - start
        assert conn.rows("SELECT DISTINCT owned, revoking FROM coord.members WHERE group_name = %s",
                         name) == [(10, 0)]
        return elapsed * 1000


def wal_of_a_join(db: Database, members: int) -> float:
    """The join moves nine partitions, whatever the size of the group."""
    with db.connect(user=USER) as conn:
        name = f"joined-{time.monotonic_ns()}"
        conn.run("SELECT coord.create_topic(%s, %s)", name, members * 10)
        newcomer, *sessions = open_sessions(conn, members + 1)
        form_group(conn, name, name, sessions)
        [plan] = conn.value("EXPLAIN (ANALYZE, WAL, FORMAT JSON) "
                            f"SELECT coord.join_group('{name}', {newcomer}, '{{{name}}}')")
        return float(plan["Plan"]["WAL Records"])


def cost_of_joins(db: Database, crowd: Crowd, members: int) -> float:
    """Microseconds for each partition that joins of a settled group move, or else for each join."""
    with db.connect(user=USER) as conn:
        group = f"crowd-{time.monotonic_ns()}"
        sizes = crowd.sizes(members)
        sessions = open_sessions(conn, members + JOINS)

        def join(member: int) -> None:
            topics = [f"{group}-{topic}" for topic in crowd.choose(member, len(sizes))]
            conn.run("SELECT coord.join_group(%s, %s, %s::text[], assignor => %s)",
                     group, sessions[member], topics, crowd.assignor)

        def create_topics(partitions: list[int]) -> None:
            for topic, size in enumerate(partitions):
                conn.run("SELECT coord.create_topic(%s, %s)", f"{group}-{topic}", size)

        def settle() -> int:
            return sum(conn.column("""
                SELECT count(*), coord.release(group_name, session, topic, array_agg(partition))
                FROM coord.assignments WHERE group_name = %s AND state = 'revoking'
                GROUP BY group_name, session, topic""", group))

        # The group forms quickest while it has next to nothing to share.
        create_topics([1] * len(sizes))
        for member in range(members):
            join(member)
        create_topics(sizes)
        settle()
        spent, moved = 0.0, 0
        for member in range(members, members + JOINS):
            spent += cpu_ms([conn.pid], partial(join, member))
            moved += settle()
        return 1000 * spent / (moved or JOINS)


def cost_of_pattern_joins(cluster: Cluster, topics: int) -> float:
    """Each makes a group of its own, whose pattern matches one topic."""
    with prepared(cluster, each("create_topic('t' || i || '-a', 1)"), topics) as conn:
        return time_lookups(conn, "SELECT coord.join_group(gen_random_uuid()::text, "
                                  "coord.open_session('1h'), pattern => 't1-.*')")


def measure_rebalancing(bench: Bench, db: Database) -> None:
    few = bench.scaled(100)
    size = f"{few * 10:,} members, {few * 100:,} partitions"
    bench.compare(f"join and settle, {size}", "ms", partial(settling_time, db, few * 10),
                  "a tenth of both", partial(settling_time, db, few), ratio_at_most(15))
    if bench.wants(row := f"one more join, {size}"):
        bench.report(row, "WAL records", wal_of_a_join(db, few * 10), None,
                     "a tenth of both", wal_of_a_join(db, few))
    for crowd in CROWDS:
        if bench.wants(row := f"a join's cost for each partition moved, {size}, {crowd.name}"):
            bench.report(row, "CPU µs", cost_of_joins(db, crowd, few * 10), LEVEL,
                         "a tenth of both", cost_of_joins(db, crowd, few))


def measure(bench: Bench) -> None:
    measure_assignor(bench)
    with bench.cluster() as cluster:
        db = cluster.create_database("groups")
        db.connect().run(f"CREATE ROLE {USER} LOGIN; GRANT USAGE ON SCHEMA coord TO {USER};"
                         f"GRANT ALL ON SCHEMA public TO {USER}")
        measure_commits(bench, db)
        measure_rebalancing(bench, db)
        few = bench.scaled(500)
        bench.compare(f"join by a pattern, among {few * 10:,} topics", "CPU ms",
                      partial(cost_of_pattern_joins, cluster, few * 10),
                      TENTH, partial(cost_of_pattern_joins, cluster, few), LEVEL)
