CREATE EXTENSION pg_coord;
\pset null '(null)'
\set SHOW_CONTEXT never
CREATE TEMP VIEW place AS
SELECT group_name, topic, partition, next_offset, metadata, committed_at IS NOT NULL AS committed,
       end_offset, lag
FROM coord.offsets ORDER BY 1, 2, 3;

-- A topic can be declared again, and grows but never shrinks.
SELECT coord.create_topic('orders', 2), coord.create_topic('orders', 2);
SELECT coord.commit_offset('billing', 'orders', 1, 10, metadata => 'batch 7');
SELECT coord.create_topic('orders', 3);
SELECT coord.create_topic('orders', 2);
SELECT topic, partitions, owner = current_user AS mine FROM coord.topics;
TABLE place;

-- Ends come from reservations or from reports, and never move back.
SELECT coord.reserve_offsets('orders', 0), coord.reserve_offsets('orders', 0, 5),
       coord.reserve_offsets('orders', 0);
BEGIN;
SELECT coord.reserve_offsets('orders', 0, 100);
ROLLBACK;
SELECT coord.set_end_offsets('orders', '{2,1}', '{200,100}');
SELECT coord.set_end_offsets('orders', '{1,2}', '{150,199}');
SELECT coord.reserve_offsets('orders', 0, 9223372036854775807);
SELECT * FROM coord.partitions ORDER BY partition;

-- An offset moves back only on purpose, and only from where it is expected.
SELECT coord.commit_offset('billing', 'orders', 1, 9);
SELECT coord.commit_offset('billing', 'orders', 1, 20, expected => 9);
SELECT coord.commit_offset('billing', 'orders', 1, 10, expected => 10);
SELECT coord.commit_offset('billing', 'orders', 1, 9, rewind => true);
SELECT coord.commit_offsets('billing', 'orders', '{2,0}', '{50,5}', expected => '{0,0}');
SELECT coord.commit_offsets('billing', 'orders', '{}', '{}');
TABLE place;

-- No part of a bad batch is applied.
SELECT coord.commit_offsets('billing', 'orders', '{0,2}', '{6,49}');
SELECT coord.commit_offsets('billing', 'orders', '{0,2}', '{6,60}', expected => '{5,49}');
SELECT coord.commit_offsets('billing', 'orders', '{0,3}', '{6,60}');
SELECT coord.commit_offsets('billing', 'orders', '{0,-1}', '{6,60}');
SELECT coord.commit_offsets('billing', 'orders', '{0,2}', '{6,-60}');
SELECT coord.commit_offsets('billing', 'orders', '{0,2}', '{6}');
SELECT coord.commit_offsets('billing', 'orders', '{0,2}', '{6,60}', expected => '{5}');
SELECT coord.commit_offsets('billing', 'orders', '{0,0}', '{6,7}');
SELECT coord.commit_offsets('billing', 'orders', '{0,2}', '{6,NULL}');
SELECT coord.commit_offsets('new', 'order', '{0}', '{6}');
SELECT coord.commit_offset('new', 'orders', 4294967296, 6);
TABLE place;

-- Resets.
SELECT * FROM coord.reset_offsets('billing', 'orders', 'latest', dry_run => true);
SELECT * FROM coord.reset_offsets('billing', 'orders', '-10');
SELECT * FROM coord.reset_offsets('billing', 'orders', '+3', '{2,1,2}');
SELECT * FROM coord.reset_offsets('billing', 'orders', '500', '{0}');
SELECT * FROM coord.reset_offsets('billing', 'orders', 'earliest', '{1}');
SELECT * FROM coord.reset_offsets('billing', 'orders', '+9223372036854775807');
SELECT * FROM coord.reset_offsets('billing', 'orders', 'soon');
SELECT * FROM coord.reset_offsets('untried', 'orders', '1', '{0}', dry_run => true);
SELECT * FROM coord.reset_offsets('audit', 'orders', 'latest');
TABLE place;
SELECT group_name, state, members FROM coord.groups ORDER BY 1;

-- Dropping.
SELECT coord.drop_group('audit');
SELECT coord.drop_group('audit');
SELECT coord.drop_topic('orders');
SELECT coord.drop_topic('orders', cascade => true);
SELECT coord.drop_topic('orders');
SELECT coord.create_topic('orders', 1);
SELECT coord.commit_offset('billing', 'orders', 0, 1, expected => 0);
TABLE place;

DROP VIEW place;
DROP EXTENSION pg_coord;
