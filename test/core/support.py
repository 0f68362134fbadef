"""Questions that many tests of the core ask."""

import time
from contextlib import contextmanager
from threading import Event

from harness import in_background, wait_until


def open_session(conn, timeout="1h"):
    return conn.value("SELECT coord.open_session(%s)", timeout)


def ephemeral(conn, path, timeout="1h"):
    """Makes a node with a session of its own, in one transaction, and returns the session."""
    with conn.transaction():
        session = open_session(conn, timeout)
        conn.run("SELECT coord.create(%s, session => %s, parents => true)", path, session)
    return session


def exists(conn, path):
    return conn.value("SELECT coord.exists(%s)", path)


def wait_until_gone(conn, path):
    wait_until(lambda: not exists(conn, path), f"{path} to go")


def position(conn):
    return conn.value("SELECT coord.current_position()")


def changes(conn, after, path="/"):
    """(event, path) of everything below the path since the position."""
    return conn.rows("""SELECT event, path FROM coord.changes(%s, %s, true, max_rows => 1000000)
                        WHERE event <> 'progress'""", path, after)


def worker_pids(conn, database):
    return conn.column("""SELECT pid FROM pg_stat_activity
                          WHERE backend_type = 'pg_coord worker' AND datname = %s""", database.name)


def assert_tree_is_sound(conn):
    """Every node has its parent, and every count of children and of chunks is exact."""
    counts = dict(conn.rows("SELECT path, num_children FROM coord.nodes"))
    found = dict.fromkeys(counts, 0)
    for path in counts.keys() - {"/"}:
        found[path.rpartition("/")[0] or "/"] += 1
    assert found == counts
    assert conn.value("""SELECT (SELECT coalesce(sum(chunks), 0) FROM coord_store.node)
                                = (SELECT count(*) FROM coord_store.chunk)""")


@contextmanager
def repeating(*actions, pause=0.0):
    """Calls each action again and again, in a thread of its own, during the block."""
    done = Event()

    def repeat(action):
        while not done.is_set():
            action()
            time.sleep(pause)

    threads = [in_background(repeat, action) for action in actions]
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.result()


def wait_for_event(conn, pid, event):
    wait_until(lambda: conn.value("SELECT wait_event FROM pg_stat_activity WHERE pid = %s", pid)
               == event, f"a backend to wait for {event}")


def follow(conn, after, cache, path="/", wait="0"):
    """One turn of the loop that keeps a cache of a subtree. Returns where to go on from."""
    rows = conn.rows("SELECT position, event, path, version, data FROM "
                     "coord.changes(%s, %s::bigint, true, %s, max_rows => 20)", path, after, wait)
    for _, event, changed, version, data in rows:
        if event == "created":
            assert changed not in cache
            cache[changed] = (version, data)
        elif event == "changed":
            assert version == cache[changed][0] + 1
            cache[changed] = (version, data)
        elif event == "deleted":
            del cache[changed]
    return rows[-1][0]


def counted(conn, query, counter, tables):
    """What a query adds to a statistic of those of our tables and indexes that start so."""
    so_far = (f"SELECT sum(pg_stat_get_xact_{counter}(oid)) FROM pg_class "
              "WHERE relnamespace = 'coord_store'::regnamespace AND relname ~ %s", f"^({tables})")
    with conn.transaction():
        before = conn.value(*so_far)
        conn.run(query)
        return conn.value(*so_far) - before


def rows_read(conn, query, tables=""):
    return counted(conn, query, "tuples_returned", tables)
