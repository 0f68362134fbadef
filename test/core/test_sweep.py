"""Containers and TTL nodes."""

import time

from core.support import changes, ephemeral, exists, position, repeating, wait_until_gone
from harness import stays_true


def let_a_sweep_pass(conn):
    conn.run("SELECT coord.create('/swept', container => true), coord.create('/swept/child')")
    conn.run("SELECT coord.delete('/swept/child')")
    wait_until_gone(conn, "/swept")


def test_a_container_goes_once_it_is_empty_and_has_had_a_child(conn):
    conn.run("""SELECT coord.create(path, container => true)
                FROM unnest('{/unused,/full,/outer,/outer/inner}'::text[]) path""")
    conn.run("SELECT coord.create('/full/a'), coord.create('/full/b'), coord.delete('/full/a')")
    start = position(conn)
    ephemeral(conn, "/outer/inner/node", "100ms")
    wait_until_gone(conn, "/outer")
    assert changes(conn, start, "/outer")[1:] == [
        ("deleted", "/outer/inner/node"), ("deleted", "/outer/inner"), ("deleted", "/outer")]
    assert conn.rows("SELECT name, session FROM coord.children('/')") == [
        ("full", None), ("unused", None)]


def test_a_container_that_is_being_refilled_stays(db, conn):
    conn.run("SELECT coord.create('/p/c', container => true, parents => true), "
             "coord.create('/p/c/first')")
    refill = db.connect()
    refill.run("SELECT coord.delete('/p/c/first'); COMMIT; BEGIN; "
               "SELECT coord.create('/p/c/second', parents => true)")
    let_a_sweep_pass(conn)
    refill.run("COMMIT")
    let_a_sweep_pass(conn)
    assert exists(conn, "/p/c/second")


def test_a_ttl_node_goes_when_unchanged_for_its_ttl(db, conn):
    conn.run("SELECT coord.create('/a', ttl => '1s')")
    writer = db.connect()
    with repeating(lambda: writer.run("SELECT coord.set('/a', 'x')"), pause=0.1):
        assert stays_true(lambda: exists(conn, "/a"), 1.3)
    last_change = time.monotonic()
    conn.run("SELECT coord.set('/a', 'x')")
    wait_until_gone(conn, "/a")
    assert time.monotonic() - last_change >= 0.99


def test_a_ttl_node_stays_while_it_has_children(conn):
    conn.run("SELECT coord.create('/a', ttl => '50ms'), coord.create('/a/child'), "
             "coord.create('/later', ttl => '200ms'), coord.create('/long', ttl => '1 year')")
    wait_until_gone(conn, "/later")
    conn.run("SELECT coord.delete('/a/child')")
    wait_until_gone(conn, "/a")
    assert exists(conn, "/long")


def test_a_node_that_is_held_is_swept_afterwards_and_delays_no_other(db, conn):
    holder = db.connect()
    conn.run("SELECT coord.create('/p/held', ttl => '700ms', parents => true)")
    holder.run("BEGIN; SELECT coord.check('/p/held', 0)")
    conn.run("SELECT coord.create('/q/free', ttl => '700ms', parents => true)")
    wait_until_gone(conn, "/q/free")
    assert exists(conn, "/p/held")
    holder.run("COMMIT")
    wait_until_gone(conn, "/p/held")
