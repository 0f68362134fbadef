CREATE EXTENSION pg_coord;
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT always
CREATE ROLE regress_exporter;
GRANT USAGE ON SCHEMA coord TO regress_exporter;

-- Every kind of value and of node.
SELECT coord.open_session(NULL, close_on_disconnect => true) AS me \gset
SELECT coord.put('/app/text', E'größe "q"\\\n'), coord.put('/app/empty', ''),
       coord.put('/app/none', NULL::text), coord.put('/app/binary', '\x00ff10'::bytea),
       coord.put('/app/zero', '\x6100'::bytea), coord.put('/app/secret/key', 'k'),
       coord.put('/app/live/e', 'x', :me);
SELECT coord.create('/app/box', container => true), coord.create('/app/ttl', 't', ttl => '1 day');
SELECT coord.create('/app/jobs/j-', 'job', sequential => true, parents => true) FROM generate_series(1, 3);
SELECT coord.delete('/app/jobs/j-0000000000'), coord.delete('/app/jobs/j-0000000002');
SELECT coord.set_acl('/app/secret', '{role:regress_exporter:r,digest:ann:hash:cdrwa}', recursive => true);
SELECT jsonb_pretty(coord.export('/app'));
SELECT coord.export('/app/text'), coord.export('/app/none'), coord.export('/app/secret', acls => false);

-- The round trip. A second import touches nothing.
SELECT coord.import('/copy/app', coord.export('/app'));
SELECT coord.export('/copy/app') = coord.export('/app');
SELECT coord.current_position() AS seen \gset
SELECT coord.import('/copy/app', coord.export('/app'), prune => true), coord.import('/', coord.export('/'), true);
SELECT event FROM coord.changes('/', :seen, recursive => true);
SELECT coord.create('/copy/app/jobs/j-', sequential => true);
SELECT * FROM coord.get_acl('/copy/app/secret/key');

-- An ACL also reaches the file's nodes below it that exist already.
SELECT coord.put('/open/key', 'k'), coord.import('/open', coord.export('/app/secret'));
SELECT * FROM coord.get_acl('/open/key');

-- An edited file changes what differs, and deletes only with prune, which spares ephemeral nodes.
SELECT coord.import('/app', '{"children": {"text": 10, "new": {"value": true, "children": {"x": 1.50}},
                                           "secret": null}}');
SELECT path, value, version FROM coord.nodes WHERE path ~ '^/app/(text|new|empty)' ORDER BY 1;
SELECT count(*) FROM coord.get_acl('/app/secret');
SELECT coord.import('/app', '{"children": {"text": "10"}}'::jsonb, prune => true);
SELECT path FROM coord.nodes WHERE path ^@ '/app' ORDER BY 1;
SELECT coord.import('/marked', U&'\FEFF' || E'{"base64": "AP\\n8Q"}\r\n');
SELECT data FROM coord.get('/marked');

SELECT coord.import('/marked', json_build_object('value', 'json')), coord.get_text('/marked');

-- A node whose roles are all gone stays closed.
CREATE ROLE regress_gone;
SELECT coord.import('/closed', '{"acl": ["role:regress_gone:r"]}');
DROP ROLE regress_gone;
SELECT coord.import('/copy/closed', coord.export('/closed')), coord.export('/copy/closed');

-- Mistakes.
SELECT coord.export('/missing');
SELECT coord.export('/app/live/e');
SELECT coord.import('/bad', NULL);
SELECT coord.import('/bad', '{"pool": 10}');
SELECT coord.import('/bad', '{"children": {"a": {"value": {"pool": 10}}}}');
SELECT coord.import('/bad', '{"children": {"a": [1]}}');
SELECT coord.import('/bad', '{"children": ["a"]}');
SELECT coord.import('/bad', '{"children": {"a/b": ""}}');
SELECT coord.import('/bad', '{"children": {"": ""}}');
SELECT coord.import('/bad', '{"children": {"..": ""}}');
SELECT coord.import('/bad', E'{"children": {"a": "1",\n"b": {"children": {"a": ""}},\n"a": "2"}}');
SELECT coord.import('/bad', '{"value": "", "base64": ""}');
SELECT coord.import('/bad', '{"base64": 1}');
SELECT coord.import('/bad', '{"acl": "world:anyone:r"}');
SELECT coord.import('/bad', '{"acl": []}');
SELECT coord.import('/bad', '{"acl": ["role:regress_nobody:r"]}');
SELECT coord.import('/bad', '{"ttl_ms": 1.5}');
SELECT coord.import('/bad', '{"next_suffix": 1e400}');
SELECT coord.import('/bad', '{"container": "yes"}');
SELECT coord.import('/bad', '{"container": true, "ttl_ms": 5}');
SELECT coord.import('/app/live', '{"children": {"a": "first", "e": "taken"}}');
\set VERBOSITY sqlstate
SELECT coord.import('/bad', '{"base64": "A!"}');
SELECT coord.import('/bad', '');
SELECT coord.import('/bad', jsonb_build_object('children', jsonb_build_object('a', repeat('x', 2000000))));
SELECT coord.import('/bad', repeat('{"children": {"a": ', 1100) || '""' || repeat('}}', 1100));
\set VERBOSITY default
SELECT coord.exists('/bad'), coord.exists('/app/live/a');

-- The deepest tree.
SELECT coord.import('/d', repeat('{"children": {"a": ', 1023) || '""' || repeat('}}', 1023));
SELECT coord.import('/e', coord.export('/d'));

-- Permissions. An export is whole or fails, and new data is logged under the new ACL.
SELECT coord.current_position() AS seen \gset
SELECT coord.import('/app/text', '{"value": "password", "acl": ["digest:ann:hash:r"]}');
SET ROLE regress_exporter;
SELECT event FROM coord.changes('/app/text', :seen);
SELECT coord.export('/app');
SELECT coord.export('/copy/app/secret');
SELECT coord.export('/copy/app/secret', acls => false);
SELECT coord.import('/app/text', '"password"');
SELECT coord.import('/app', 'null', prune => true);
SELECT coord.import('/copy/app/secret/key', '"mine"');
SELECT coord.import('/copy/app/secret', '{"acl": ["world:anyone:cdrwa"]}');
SELECT coord.import('/copy/app/secret', '{"next_suffix": 100}');
RESET ROLE;

SELECT coord.close_session(:me);
DROP EXTENSION pg_coord;
DROP OWNED BY regress_exporter;
DROP ROLE regress_exporter;
