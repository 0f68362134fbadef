CREATE EXTENSION pg_coord;
SELECT coord.open_session('1h') AS a, coord.open_session('1h') AS b \gset

SELECT * FROM coord.discover('api');
SELECT coord.register('api', :a, '10.0.0.1:80', '{"zone": "a", "tags": ["blue", "tls"]}');
SELECT coord.register('api', :b, 'https://é.example/a b?%"');
SELECT coord.register('api', :b, '..', '{"zone": "b"}');
SELECT address, meta, session = :a AS of_a, path FROM coord.discover('api');
SELECT coord.get_text('/services/api/10.0.0.1%3A80');
SELECT address FROM coord.discover('api', '{"tags": ["tls"]}');

-- Registering again updates meta; an address has one owner
SELECT coord.register('api', :a, '10.0.0.1:80', '{"zone": "b"}');
SELECT address FROM coord.discover('api', '{"zone": "b"}');
SELECT coord.register('api', :b, '10.0.0.1:80');
SELECT coord.deregister('api', :b, '10.0.0.1:80') AS not_its_own,
       coord.deregister('api', :b, '..') AS own,
       coord.deregister('api', :b, '..') AS again,
       coord.deregister('nothing', :b, '..') AS unknown;
SELECT coord.close_session(:a);
SELECT coord.register('api', :b, '10.0.0.1:80');

-- Children that describe no instance are passed over
SELECT count(coord.put('/services/api/junk' || n, data))
FROM unnest(ARRAY[NULL, '', '\xff', '\x00', 'text', '[1]', '{"address": 1}', '{"address": "\\u0000"}',
                  '{"address": "by hand"}']::bytea[]) WITH ORDINALITY AS junk (data, n);
SELECT address, meta, session IS NULL AS lasting FROM coord.discover('api');

-- Only readable instances are shown
CREATE ROLE regress_coord_client;
GRANT USAGE ON SCHEMA coord TO regress_coord_client;
SELECT coord.set_acl('/services/api/10.0.0.1%3A80', '{world:anyone:w}');
SET ROLE regress_coord_client;
SELECT address FROM coord.discover('api');
RESET ROLE;

SELECT coord.register('a/b', :b, 'x');
SELECT coord.register('', :b, 'x');
SELECT coord.register('api', :b, '');
SELECT coord.register('api', :b, 'x', '[]');
SELECT * FROM coord.discover('api', '1');
\set VERBOSITY sqlstate
SELECT coord.register('..', :b, 'x');
SELECT coord.register('api', :b, repeat(':', 700));
SELECT coord.register('api', :b, 'x', jsonb_build_object('big', repeat('x', 1024 * 1024)));
SELECT coord.register('api', :b, 'x', NULL);
SELECT coord.register('api', :a, 'x');
SELECT coord.deregister('api', :a, 'x');
SELECT * FROM coord.discover(NULL);

DROP EXTENSION pg_coord;
DROP OWNED BY regress_coord_client;
DROP ROLE regress_coord_client;
