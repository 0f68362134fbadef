CREATE EXTENSION pg_coord;
\pset null '(null)'
\set VERBOSITY sqlstate

-- The root is always there.
SELECT coord.exists('/'), coord.exists('/app');
SELECT path, name, version FROM coord.get('/');

-- Create, read, set.
SELECT coord.create('/app');
SELECT coord.create('/app/config', 'one');
SELECT coord.set('/app/config', 'two') AS any_version, coord.set('/app/config', 'two', 1) AS cas;
SELECT coord.set('/app/config', 'stale', 1);
SELECT path, name, data, version, children_version, acl_version, num_children, session,
       created_rev < modified_rev AS modified, created_rev = children_rev AS childless,
       created_at <= modified_at AS times
FROM coord.get('/app/config');
SELECT count(*), coord.get_text('/app/missing') FROM coord.get('/app/missing');
SELECT coord.check('/app/config', 2);
SELECT coord.check('/app/config', 1);

-- A child changes only its parent's counters.
SELECT p.version, p.children_version, p.num_children, p.modified_rev = p.created_rev AS unmodified,
       p.children_rev = c.created_rev AS follows_child
FROM coord.get('/app') p, coord.get('/app/config') c;

-- Every type of data; NULL is not empty.
SELECT coord.create('/data/null', parents => true), coord.create('/data/empty', ''),
       coord.create('/data/text', 'é'), coord.create('/data/bytea', '\x00ff'::bytea);
SELECT coord.create('/data/json', '{"b":1,  "a":2}'::json),
       coord.create('/data/jsonb', '{"b":1,  "a":2}'::jsonb);
SELECT name, data, value FROM coord.nodes WHERE path LIKE '/data/%' ORDER BY name COLLATE "C";
SELECT coord.get_text('/data/bytea');
SELECT coord.set('/data/text', NULL);
SELECT coord.get_text('/data/text'), coord.exists('/data/text');

-- A large value comes back whole.
SELECT coord.create('/large', string_agg(md5(n::text), '')) FROM generate_series(1, 32768) n;
SELECT coord.get_text('/large') = string_agg(md5(n::text), '') AS intact
FROM generate_series(1, 32768) n;

-- A sequential suffix counts the children ever made, of any kind.
SELECT coord.create('/queue/job-', sequential => true, parents => true);
SELECT coord.create('/queue/plain');
SELECT coord.delete('/queue/job-0000000000');
SELECT coord.create('/queue/job-', sequential => true), coord.create('/queue/', sequential => true);
SELECT children_version, num_children FROM coord.get('/queue');

-- Children come in byte order, in pages, without grandchildren or look-alike neighbours.
SELECT count(coord.create(path, parents => true))
FROM unnest('{/p/b,/p/a,/p/B,/p/é,/p/a-1,/p/a/deep,/p0/x,/p.x/y}'::text[]) path;
SELECT array_agg(name) FROM coord.children('/p');
SELECT array_agg(name) FROM coord.children('/p', max_rows => 2);
SELECT array_agg(name) FROM coord.children('/p', after => 'a', max_rows => 2);
SELECT array_agg(name) FROM coord.children('/p', after => 'c');
SELECT count(*) FROM coord.children('/p/b');
SELECT coord.tree('/p');

-- Delete.
SELECT coord.delete('/p');
SELECT coord.delete('/p', 7, recursive => true);
SELECT coord.delete('/p/b', 0), coord.delete('/p', recursive => true);
SELECT path FROM coord.nodes WHERE path LIKE '/p%' ORDER BY path COLLATE "C";

-- A node made again starts afresh.
SELECT coord.delete('/queue', recursive => true);
SELECT coord.create('/queue/job-', sequential => true, parents => true);

-- Put and increment.
SELECT coord.put('/deep/er/node', 'made'), coord.put('/deep/er/node', 'set');
SELECT coord.get_text('/deep/er/node'), coord.get_text('/deep/er');
SELECT coord.increment('/count/hits'), coord.increment('/count/hits', 41),
       coord.increment('/count/hits', -50);
SELECT coord.get_text('/count/hits');

-- One statement may write a node many times.
SELECT max(coord.increment('/count/many')) FROM generate_series(1, 1000);

-- A transaction sees its own writes, and a rollback undoes them, counters included.
BEGIN;
SELECT coord.create('/queue/job-', 'kept', sequential => true);
SAVEPOINT attempt;
SELECT coord.create('/queue/job-', 'undone', sequential => true);
SELECT coord.set('/queue/job-0000000001', 'undone');
SELECT coord.delete('/queue/job-0000000000');
SELECT name, convert_from(data, 'UTF8') FROM coord.children('/queue');
ROLLBACK TO attempt;
SELECT coord.create('/queue/job-', 'second try', sequential => true);
COMMIT;
SELECT name, version, convert_from(data, 'UTF8') FROM coord.children('/queue');
SELECT children_version, num_children FROM coord.get('/queue');
BEGIN;
SELECT coord.delete('/queue', recursive => true);
SELECT coord.create('/queue', 'another');
ROLLBACK;
SELECT data, num_children FROM coord.get('/queue');

DROP EXTENSION pg_coord;
