CREATE EXTENSION pg_coord;
\pset null '(null)'
\set VERBOSITY sqlstate

-- Positions are shown by their rank.
CREATE FUNCTION pg_temp.shown(root text, after bigint, recursive boolean, max_rows int = 1000)
RETURNS TABLE (rank bigint, event text, path text, version int, value text, omitted boolean)
LANGUAGE sql AS $$
    SELECT dense_rank() OVER (ORDER BY c.position), c.event, c.path, c.version,
           left(convert_from(c.data, 'UTF8'), 10), c.data_omitted
    FROM coord.changes(root, after, recursive, max_rows => max_rows) WITH ORDINALITY c
    ORDER BY ordinality
$$;

SELECT coord.current_position() AS start \gset
SELECT coord.create('/a', 'one');
SELECT coord.create('/a/b/c', 'leaf', parents => true);
SELECT coord.set('/a', 'two'), coord.set('/a', 'three'), coord.create('/ab');
SELECT coord.set_acl('/a', '{world:anyone:cdrwa}');
BEGIN;
SELECT coord.set('/a', 'rolled back');
ROLLBACK;
BEGIN;
SAVEPOINT attempt;
SELECT coord.set('/a', 'undone');
ROLLBACK TO attempt;
SELECT coord.set('/a/b', 'kept');
RELEASE attempt;
COMMIT;

-- With no position: what exists now, however few rows are asked for.
SELECT * FROM pg_temp.shown('/a', NULL, true, max_rows => 1);
SELECT * FROM pg_temp.shown('/a', NULL, false);
SELECT event FROM coord.changes('/missing', NULL);

SELECT coord.delete('/a', recursive => true);
SELECT * FROM pg_temp.shown('/a', :start, false);
SELECT * FROM pg_temp.shown('/a', :start, true);

-- A transaction is never split, and reading is strictly after a position.
SELECT max(position) AS first FROM coord.changes('/a', :start, true, max_rows => 1) \gset
SELECT * FROM pg_temp.shown('/a', :first, true, max_rows => 1);

-- When nothing matched, one row says where to go on from.
SELECT event, position = coord.current_position() AS at_the_end, path
FROM coord.changes('/quiet', :start, wait => '10ms');

-- The log keeps values of up to 4 KiB.
SELECT coord.current_position() AS start \gset
SELECT coord.put('/big', repeat('x', 4096)), coord.put('/big', repeat('x', 4097));
SELECT * FROM pg_temp.shown('/big', :start, false);
SELECT length(data), data_omitted FROM coord.changes('/big', NULL);

-- A position that was never given out is not in the log.
SELECT * FROM coord.changes('/', 9000000000000000);

-- A transaction that has written may read the log, without its own changes, but not wait.
SELECT coord.current_position() AS start \gset
BEGIN;
SELECT coord.create('/mine');
SELECT event FROM coord.changes('/mine', :start);
SELECT event FROM coord.changes('/mine', :start, wait => '1s');
ROLLBACK;

-- Equal arguments give the same watch, which lasts as long as its session.
SELECT coord.open_session('1h') AS session \gset
SELECT coord.watch('/w', :session) AS plain \gset
SELECT coord.watch('/w', :session) = :plain AS same,
       count(DISTINCT watch) FILTER (WHERE watch <> :plain) AS different
FROM unnest(ARRAY[coord.watch('/w', :session, recursive => true),
                  coord.watch('/w', :session, events => '{changed,created}'),
                  coord.watch('/w', :session, events => '{created,changed}'),
                  coord.watch('/w', :session, condition => '$.load > 0.8'),
                  coord.watch('/w', :session, condition => '$.load>0.8'),
                  coord.watch('/w', :session, once => true)]) watch;
SELECT coord.unwatch(:plain), coord.unwatch(:plain);
SELECT path, recursive, events, condition, once FROM coord.watches ORDER BY 2, 3, condition::text, 5;
SELECT coord.close_session(:session);
SELECT count(*) FROM coord.watches;

DROP EXTENSION pg_coord;
