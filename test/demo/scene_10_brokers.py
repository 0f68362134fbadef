"""Ephemeral nodes, heartbeats and a watch."""

import json

from harness import Notifications

from .stage import Stage

TITLE = "Brokers register, one dies, and a watcher is told"

BROKER = """
    import sys, time, psycopg
    number = sys.argv[1]
    conn = psycopg.connect(autocommit=True)
    [session] = conn.execute("SELECT coord.open_session('2s', %s)", [f"broker {number}"]).fetchone()
    conn.execute("SELECT coord.create(%s, %s::text, session => %s, parents => true)",
                 [f"/brokers/{number}", f"broker-{number}.example:9092", session])
    while True:
        conn.execute("SELECT coord.heartbeat(%s)", [session])
        time.sleep(0.4)
"""


def play(stage: Stage) -> None:
    conn = stage.db.connect()

    def run(query: str) -> None:
        stage.show_sql(query)
        conn.run(query)

    def report_notification() -> None:
        told = notifications.next()
        stage.event("watcher", json.dumps({key: told[key] for key in ("event", "path")}))

    stage.say("A watcher opens a session and asks to hear of everything under /brokers.")
    opening = "SELECT coord.open_session(NULL, 'watcher', close_on_disconnect => true)"
    stage.show_sql(opening)
    session = conn.value(opening)
    notifications = Notifications(conn)
    run(f"SELECT coord.listen({session})")
    stage.sql("SELECT coord.create('/brokers')", show_result=False)
    run(f"SELECT coord.watch('/brokers', {session}, recursive => true)")

    stage.say("Three broker processes start. Each opens a session with a timeout of 2 seconds, "
              "creates an ephemeral node with it, and sends heartbeats.")
    brokers = {}
    for number in (1, 2, 3):
        brokers[number] = stage.db.client(BROKER, number)
        report_notification()
    stage.sql("SELECT coord.tree('/brokers')")

    stage.say(f"Broker 2 (process {brokers[2].pid}) is killed with SIGKILL. Its heartbeats stop, "
              "its session expires, and its node goes.")
    brokers[2].kill()
    report_notification()
    stage.sql("SELECT path, value FROM coord.nodes WHERE path LIKE '/brokers/%' ORDER BY path")
    stage.db.disconnect()
