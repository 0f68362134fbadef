"""get and set from SQL, beside ZooKeeper's getData and setData. Both sides use TCP."""

from functools import partial

from harness import Database, ZooKeeper

from .contest import PIPELINED, WARMING_SECONDS, warm, warm_java
from .core import CONSTANT_VALUE, GET, SET, VALUE
from .frame import USER, Bench, ratio_at_least
from .generator import Load, Nodes, Shape, make
from .pgbench import pgbench

TITLE = "SQL beside ZooKeeper"

BATCH = 100
CLIENTS = 16
PIPELINES = [Shape(4, 256), PIPELINED, Shape(16, 256)]

SINGLE = {"get": GET, "set": SET}
BATCHED = {
    "get": f"""SELECT data, version
               FROM (SELECT 1 + floor(random() * :nodes)::int AS n
                     FROM generate_series(1, {BATCH})) picked,
                    coord.get('/nodes/' || n)""",
    # Each client has its own share of the nodes, or their statements would deadlock.
    "set": f"""SELECT coord.set(
                   '/nodes/' || 1 + :client_id + {CLIENTS} * floor(random() * :share)::int,
                   {CONSTANT_VALUE})
               FROM generate_series(1, {BATCH})""",
}


def single_row(verb: str) -> str:
    return f"SQL {verb}, 1 client"


def batched_row(verb: str) -> str:
    return f"SQL {verb}, {BATCH} to a statement, {CLIENTS} clients"


def measure_verb(bench: Bench, db: Database, port: int, load: Load) -> None:
    verb, count = load.name, load.nodes.count

    def ours(script: str, clients: int, calls: int) -> float:
        return calls * pgbench(db, script, clients, bench.seconds, USER, tcp=True,
                               nodes=count, share=count // CLIENTS)

    def theirs(shape: Shape) -> float:
        return load.run(port, shape, bench.seconds).rate

    warm(bench, port, load, WARMING_SECONDS)
    bench.compare(single_row(verb), "calls/s", partial(ours, SINGLE[verb], 1, 1),
                  "ZooKeeper, 1x1", partial(theirs, Shape(1, 1)), ratio_at_least(1.5))
    if bench.wants(batched_row(verb)):
        best = max(PIPELINES, key=theirs)
        bench.compare(batched_row(verb), "calls/s", partial(ours, BATCHED[verb], CLIENTS, BATCH),
                      f"ZooKeeper, {best}", partial(theirs, best), ratio_at_least(2))


def measure(bench: Bench) -> None:
    verbs = [verb for verb in SINGLE if bench.wants(single_row(verb), batched_row(verb))]
    if not verbs:
        return
    nodes = Nodes("/nodes", max(bench.scaled(10_000), CLIENTS))
    with bench.database_on_tcp() as db, ZooKeeper() as zookeeper:
        with db.connect(user=USER) as conn:
            conn.run("SELECT coord.create('/nodes')")
            conn.run(f"SELECT count(coord.create('/nodes/' || n, {VALUE})) "
                     "FROM generate_series(1, %s) n", nodes.count)
        make(zookeeper.port, nodes)
        warm_java(bench, zookeeper.port)
        for verb in verbs:
            measure_verb(bench, db, zookeeper.port, Load(verb, nodes))
        db.cluster.check_log()
