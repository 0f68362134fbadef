"""What the tests of locks have in common."""

from core.support import open_session
from harness import in_background, wait_until

PATH = "/locks/job"


def hold(conn, path=PATH):
    """A new session and its token for the lock."""
    session = open_session(conn)
    token = conn.value("SELECT coord.try_lock(%s, %s)", path, session)
    assert token
    return session, token


def unlock(conn, session):
    assert conn.value("SELECT coord.unlock(%s, %s)", PATH, session)


def queue(conn):
    """The lock's sessions, holders first."""
    return conn.column("SELECT session FROM coord.locks WHERE path = %s", PATH)


def is_asleep(conn, pid):
    return conn.value("SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = %s",
                      pid)


class Waiter:
    """A connection that is asleep in CALL coord.lock by the time that this returns."""

    def __init__(self, db, session=None, arguments="", connection_options=""):
        self.conn = db.connect(options=connection_options)
        self.pid = self.conn.pid
        self.session = session or open_session(self.conn)
        self.call = in_background(self.conn.value, f"CALL coord.lock(%s, %s{arguments})", PATH,
                                  self.session)
        with db.connect() as observer:
            wait_until(lambda: self.call.done() or is_asleep(observer, self.pid), "a sleeper")

    def token(self):
        return self.call.result(timeout=30)
