CREATE EXTENSION pg_coord;
\pset null '(null)'
\set VERBOSITY sqlstate

SELECT coord.open_session('1h', 'first') AS first, coord.open_session('24h') AS second \gset
SELECT 0 < :first AND :first < :second AND :second < 2 ^ 53 AS ids_rise_and_fit_json;
SELECT name, timeout FROM coord.sessions ORDER BY timeout;
SELECT coord.heartbeat(:first);
SELECT coord.heartbeat_many(ARRAY[:first, 1, :second, 2]), coord.heartbeat_many('{}');

-- An ephemeral node has an owner and no children; the parents made for it last.
SELECT coord.create('/members/a', 'x', :first, parents => true);
SELECT coord.create('/members/n-', session => :first, sequential => true);
SELECT path, session = :first AS owned FROM coord.nodes WHERE path LIKE '/members%' ORDER BY path;
SELECT coord.create('/members/a/child');
SELECT coord.put('/members/a/deep/child', 'x');

-- Put never changes who owns a node.
SELECT coord.put('/members/b', 'made', :second), coord.put('/members/b', 'set', :second);
SELECT coord.put('/members/b', 'x', :first);
SELECT coord.put('/members/b', 'x');
SELECT coord.put('/members', 'x', :first);
SELECT coord.set('/members/b', 'anyone may set it');

-- A node that was deleted and made again by another is no longer the first session's.
SELECT coord.delete('/members/a'), coord.create('/members/a', session => :second);

-- Closing can be rolled back.
BEGIN;
SELECT coord.close_session(:first);
SELECT array_agg(name) FROM coord.children('/members');
SAVEPOINT closed;
SELECT coord.create('/late', session => :first);
ROLLBACK;
SELECT coord.heartbeat(:first);
SELECT array_agg(name) FROM coord.children('/members');

-- Closing removes the session's nodes at once, and counts in their parent.
SELECT coord.close_session(:first), coord.close_session(:first), coord.close_session(1);
SELECT array_agg(name) FROM coord.children('/members');
SELECT children_version, num_children FROM coord.get('/members');
SELECT coord.heartbeat(:first);
SELECT coord.create('/late', session => :first);
SELECT coord.watch('/', :first);
SELECT coord.listen(:first);

-- A session can be used in the transaction that opens it, and never exists if that is undone.
BEGIN;
SELECT coord.open_session() AS kept \gset
SAVEPOINT attempt;
SELECT coord.open_session() AS undone \gset
SELECT coord.heartbeat(:undone), coord.create('/undone', session => :undone);
ROLLBACK TO attempt;
SELECT coord.open_session() AS brief \gset
SELECT coord.close_session(:brief);
COMMIT;
SELECT coord.heartbeat_many(ARRAY[:kept, :undone, :brief]) = ARRAY[:undone, :brief] AS as_expected;

-- A read-only transaction may send heartbeats, but not write.
BEGIN READ ONLY;
SELECT coord.heartbeat(:second);
SELECT coord.open_session();
ROLLBACK;

DROP EXTENSION pg_coord;
