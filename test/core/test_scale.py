"""Work on the tree grows no faster than the job. It is counted in rows, not in time."""

import pytest

from core.support import counted, open_session, rows_read

CHILDREN = 500


@pytest.mark.parametrize("call, left", [("delete('/p', recursive => true)", []),
                                        ("close_session({session})", [(0, 2 * CHILDREN)])])
def test_a_parent_is_not_written_once_for_each_child_that_goes(conn, call, left):
    session = open_session(conn)
    conn.run("SELECT coord.create('/p/' || i, session => %s, parents => true) "
             "FROM generate_series(1, %s) i", session, CHILDREN)
    assert counted(conn, "SELECT coord." + call.format(session=session),
                   "tuples_updated", "node") <= 2
    assert conn.rows("SELECT num_children, children_version FROM coord.get('/p')") == left


def test_an_import_does_not_write_a_parent_once_for_each_child(conn):
    conn.run("SELECT coord.put('/p/' || i, '') FROM generate_series(1, %s) i", CHILDREN)
    assert counted(conn, "SELECT coord.import('/q', coord.export('/p'))",
                   "tuples_updated", "node") < 10
    assert conn.value("SELECT num_children FROM coord.get('/q')") == CHILDREN


def test_turns_at_a_lock_in_one_transaction_do_not_reread_each_other(conn):
    session = open_session(conn)
    turns = 500
    assert rows_read(conn, f"""SELECT coord.try_lock('/l', {session}), coord.unlock('/l', {session})
                               FROM generate_series(1, {turns})""", "contender") < 10 * turns
