"""A NOTIFY queue that fills up. Before PostgreSQL 17 that takes 8 GB."""

import pytest

from core.support import open_session
from harness import Notifications, pg_config

pytestmark = pytest.mark.skipif(pg_config("--version") < "PostgreSQL 17",
                                reason="max_notify_queue_pages came with PostgreSQL 17")


@pytest.fixture
def small_queue(new_cluster):
    return new_cluster({"max_notify_queue_pages": 64}).create_database("test")


def test_more_events_than_the_queue_holds_are_an_overrun_and_later_ones_come(small_queue):
    conn = small_queue.connect()
    session = open_session(conn)
    notifications = Notifications(conn, session)
    conn.run("SELECT coord.watch('/', %s, recursive => true)", session)
    conn.run("SELECT coord.create('/' || n) FROM generate_series(1, 10000) n")
    conn.run("SELECT coord.create('/later')")
    events = list(iter(lambda: notifications.next().get("event"), "overrun"))
    assert set(events) == {"created"}
    assert notifications.next()["path"] == "/later"
