"""A consumer group rebalances around workers that come and die."""

from harness import ROOT, wait_until

from .stage import Stage

TITLE = "Workers share a table, and rebalance when one comes or dies"

EXAMPLE = ROOT / "docs/examples/consume_table.py"
ORDERS = 300

ASSIGNMENTS = """
    SELECT s.name AS process, array_agg(partition ORDER BY partition) AS partitions
    FROM coord.assignments JOIN coord.sessions s USING (session)
    WHERE group_name = 'shipping' GROUP BY s.name, s.opened_at ORDER BY s.opened_at
"""


def play(stage: Stage) -> None:
    conn = stage.db.connect()

    def show_when_settled(members: int) -> None:
        wait_until(lambda: conn.rows("SELECT state, members FROM coord.groups "
                                     "WHERE group_name = 'shipping'") == [("stable", members)],
                   "the group to settle")
        stage.sql(ASSIGNMENTS)

    stage.say(f"A table of orders is a topic of six partitions. Two processes of "
              f"{EXAMPLE.relative_to(ROOT)} join a group that ships them.")
    stage.db.client(EXAMPLE, "set-up").wait()
    workers = [stage.db.client(EXAMPLE, "work") for _ in range(2)]
    show_when_settled(2)

    stage.say("Orders start to arrive, and a third worker joins. Each of the others hands it one "
              "partition, and goes on with the rest without a pause.")
    producers = [stage.db.client(EXAMPLE, "produce", ORDERS)]
    workers.append(stage.db.client(EXAMPLE, "work"))
    show_when_settled(3)

    stage.say(f"Process {workers[0].pid} is killed with SIGKILL as more orders arrive. When its "
              "session expires, the others take over from its last committed offsets.")
    producers.append(stage.db.client(EXAMPLE, "produce", ORDERS))
    workers[0].kill()
    show_when_settled(2)

    for producer in producers:
        producer.wait()
    wait_until(lambda: conn.value("SELECT sum(lag) = 0 FROM coord.offsets "
                                  "WHERE group_name = 'shipping'"), "the workers to catch up")
    stage.say("A shipment and its offset commit together, so every order was shipped exactly once.")
    stage.sql("""
        SELECT (SELECT count(*) FROM orders) AS orders, count(*) AS shipments,
               count(DISTINCT order_id) AS orders_shipped
        FROM shipments
    """)
    stage.db.disconnect()
