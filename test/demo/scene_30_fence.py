"""An election, and the fence that stops a deposed leader."""

from harness import Client

from .stage import Stage

TITLE = "A leader is frozen, replaced, and then refused"

SCHEDULER = """
    import sys, threading, time, psycopg
    name = sys.argv[1]
    conn = psycopg.connect(autocommit=True)
    [session] = conn.execute("SELECT coord.open_session('2s', %s)", [name]).fetchone()

    def beat():
        while conn.execute("SELECT coord.heartbeat_many(%s)", [[session]]).fetchone() == ([],):
            time.sleep(0.3)

    def campaign():
        return conn.execute("SELECT coord.campaign('/scheduler', %s, %s::text)",
                            [session, name]).fetchone()[0]

    threading.Thread(target=beat, daemon=True).start()
    if not campaign():
        print("stands by")
    while not (token := campaign()):
        time.sleep(0.1)
    print("leads, with token", token)

    for invoice in sys.stdin:
        try:
            conn.execute("INSERT INTO payments SELECT %s::int, %s::text "
                         "WHERE coord.fence('/scheduler', %s)", [invoice, name, token])
            print("paid invoice", int(invoice))
        except psycopg.Error as error:
            print(f"refused, {error.sqlstate}: {error.diag.message_primary}")
"""


def play(stage: Stage) -> None:
    schedulers: dict[str, Client] = {}

    def hear(name: str) -> None:
        stage.event(name, schedulers[name].read_line())

    def pay(name: str, invoice: int) -> None:
        schedulers[name].send_line(str(invoice))
        hear(name)

    stage.say("Two scheduler processes call coord.campaign('/scheduler', session).")
    stage.sql("CREATE TABLE payments (invoice int, paid_by text)")
    for name in ("alpha", "beta"):
        schedulers[name] = stage.db.client(SCHEDULER, name)
        hear(name)
    stage.sql("SELECT path, state, session_name, token FROM coord.locks")

    stage.say("The leader puts a fence on each write:")
    stage.show_sql("INSERT INTO payments SELECT $1, $2 WHERE coord.fence('/scheduler', $3)")
    pay("alpha", 1)

    stage.say(f"alpha (process {schedulers['alpha'].pid}) is frozen with SIGSTOP, as if by a long "
              "garbage collection. Its session expires, and beta takes over.")
    schedulers["alpha"].freeze()
    hear("beta")
    pay("beta", 2)

    stage.say("alpha wakes up. It believes that it still leads, and tries to pay invoice 2 too.")
    schedulers["alpha"].thaw()
    pay("alpha", 2)
    stage.sql("SELECT * FROM payments")
    stage.db.disconnect()
