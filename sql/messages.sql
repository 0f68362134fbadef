-- An error names the value and says what to do.
CREATE EXTENSION pg_coord;
SELECT coord.create('/app/config', 'text', parents => true);
SELECT coord.create('/bytes', '\xff'::bytea);
SELECT coord.create('/mine', session => coord.open_session('1h'));

SELECT coord.set('/missing', 'x');
SELECT coord.create('/missing/child');
SELECT coord.create('/app');
SELECT coord.set('/app/config', 'x', 3);
SELECT coord.delete('/app');
SELECT coord.create('/mine/child');
SELECT coord.heartbeat(42);
SELECT coord.create('app');
SELECT coord.create('/app/');
SELECT coord.create('/app/../etc');
SELECT coord.create(NULL);
SELECT coord.set('/app', repeat('x', 1048577));
SELECT coord.get_text('/bytes');
SELECT coord.increment('/app/config');
SELECT coord.open_session(NULL);
SELECT coord.set_acl('/app', '{world:anyone:z}');
SELECT coord.watch('/app', coord.open_session(), events => '{moved}');
SELECT coord.watch('/app', coord.open_session(), condition => '$.load');

-- Every function and view is described.
SELECT p.oid::regprocedure FROM pg_proc p
WHERE pronamespace = 'coord'::regnamespace AND obj_description(p.oid, 'pg_proc') IS NULL;
SELECT c.oid::regclass FROM pg_class c
WHERE relnamespace = 'coord'::regnamespace AND relkind = 'v'
  AND obj_description(c.oid, 'pg_class') IS NULL;

DROP EXTENSION pg_coord;
