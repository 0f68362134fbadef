CREATE EXTENSION pg_coord;
\pset null '(null)'
\set SHOW_CONTEXT never
\set VERBOSITY sqlstate
CREATE TEMP VIEW held AS
SELECT a.group_name, s.name AS member, a.topic, a.state,
       array_agg(a.partition ORDER BY a.partition) AS partitions
FROM coord.assignments a LEFT JOIN coord.sessions s USING (session)
GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4;
SELECT coord.open_session('1h', 'a') AS a, coord.open_session('1h', 'b') AS b,
       coord.open_session('1h', 'c') AS c \gset
SELECT coord.create_topic('jobs', 6);

-- The first member gets everything. A join that is repeated changes nothing.
SELECT coord.join_group('g', :a, '{jobs}');
SELECT coord.await_work('g', :a, 0) AS generation \gset
SELECT coord.join_group('g', :a, '{jobs,jobs}');
SELECT coord.await_work('g', :a, 0) = :generation AS same, count(*) AS members FROM coord.members;
SELECT epoch AS first_epoch FROM coord.assignment('g', :a) WHERE partition = 0 \gset

-- B joins while A is mid-batch. A commits and releases, and B starts exactly there.
SELECT coord.join_group('g', :b, '{jobs}');
SELECT topic, partition, state, next_offset, end_offset FROM coord.assignment('g', :a);
SELECT count(*) FROM coord.assignment('g', :b);
SELECT group_name, state, members, partitions, assignor FROM coord.groups;
SELECT topics, owned, revoking, pending FROM coord.members ORDER BY session;
SELECT coord.commit_offset('g', 'jobs', 0, 5, :b);
SELECT coord.commit_offset('g', 'jobs', 0, 42, :a);
SELECT coord.release('g', :a, 'jobs', '{0,1,2,3}');
SELECT partition, state, epoch > :first_epoch AS new_epoch, next_offset FROM coord.assignment('g', :b);
SELECT partition, state, epoch = :first_epoch AS old_epoch FROM coord.assignment('g', :a);
SELECT state FROM coord.groups;

-- A is still a member, but the partition is no longer its own. Nor is it anyone's without a session.
SELECT coord.commit_offset('g', 'jobs', 0, 43, :a);
SELECT coord.commit_offsets('g', 'jobs', '{0,3}', '{43,1}', :a);
SELECT coord.commit_offset('g', 'jobs', 0, 43, :c);
SELECT coord.commit_offset('g', 'jobs', 0, 43);
SELECT coord.reset_offsets('g', 'jobs', 'earliest');
SELECT coord.drop_group('g');

-- It moves from B back to A, which cannot commit what it remembers.
SELECT coord.commit_offset('g', 'jobs', 0, 50, :b), coord.leave_group('g', :b), coord.leave_group('g', :b);
SELECT coord.commit_offset('g', 'jobs', 0, 43, :a);
SELECT coord.commit_offset('g', 'jobs', 0, 60, :a, expected => 42);
SELECT coord.assignment('g', :b);

-- A partition goes back to A while it is being revoked. A release that comes late gives nothing away.
SELECT coord.join_group('g', :b, '{jobs}'), coord.leave_group('g', :b);
SELECT coord.release('g', :a, 'jobs', '{0,1,2}');
TABLE held;
SELECT coord.join_group('g', :c, '{jobs}');
TABLE held;
SELECT coord.close_session(:a);
TABLE held;
SELECT coord.open_session('1h', 'a') AS a \gset

-- Partitions that are written to before anyone owns them are read from their start.
SELECT coord.leave_group('g', :c), coord.create_topic('jobs', 7), coord.reserve_offsets('jobs', 6, 9);
SELECT coord.join_group('g', :c, '{jobs}');
BEGIN;
SELECT coord.create_topic('jobs', 8), coord.reserve_offsets('jobs', 7, 3);
COMMIT;
SELECT partition, state, next_offset, end_offset FROM coord.assignment('g', :c) WHERE partition >= 6;
SELECT coord.leave_group('g', :c), coord.drop_group('g');

-- Three members subscribe to three topics, and each gets its own.
SELECT count(coord.create_topic(topic, 2)) FROM unnest('{red,green,blue}'::text[]) topic;
SELECT coord.join_group('mixed', :a, '{red}'), coord.join_group('mixed', :b, '{green}'),
       coord.join_group('mixed', :c, '{blue}');
TABLE held;

-- What a member no longer subscribes to is revoked, even if nobody else wants it.
SELECT coord.join_group('mixed', :a, '{green}');
TABLE held;
SELECT coord.release('mixed', :a, 'red', '{0,1}'), coord.release('mixed', :b, 'green', '{0,1}');
TABLE held;

-- A topic that is dropped is taken away at once, and comes back when it is made again.
SELECT coord.drop_topic('blue');
TABLE held;
SELECT coord.create_topic('blue', 1);
TABLE held;
SELECT count(coord.leave_group('mixed', session)) FROM coord.sessions;

-- A pattern matches whole names, later ones too.
SELECT coord.join_group('wild', :a, pattern => 'log-[a-z]+|re'),
       coord.join_group('loud', :b, '{red}', pattern => '(?i)LOG-A.*');
SELECT count(coord.create_topic(topic, 1)) FROM unnest('{log-app,log-app2,xlog-db}'::text[]) topic;
TABLE held;
SELECT coord.leave_group('wild', :a), coord.leave_group('loud', :b);

-- Range keeps equal partitions of equal topics together, in the order of the instances.
SELECT coord.create_topic('left', 5), coord.create_topic('right', 5);
SELECT coord.join_group('pairs', :b, '{left,right}', instance => 'two', assignor => 'range'),
       coord.join_group('pairs', :a, '{right,left}', instance => 'one', assignor => 'range');
SELECT count(coord.release('pairs', :b, topic, ARRAY[partition])) FROM coord.assignment('pairs', :b);
TABLE held;

-- An instance belongs to one session. Its successor takes over with new epochs, and nobody notices.
SELECT coord.join_group('pairs', :c, '{left,right}', instance => 'one', assignor => 'range');
SELECT coord.await_work('pairs', :b, 0) AS generation, max(epoch) AS epoch FROM coord.assignments \gset
SELECT coord.leave_group('pairs', :a, keep_assignment => true), coord.close_session(:a);
SELECT instance, session IS NULL AS vacant, owned FROM coord.members ORDER BY 1;
SELECT coord.join_group('pairs', :c, '{left,right}', instance => 'one', assignor => 'range');
TABLE held;
SELECT coord.await_work('pairs', :b, 0) = :generation AS undisturbed,
       bool_and(epoch > :epoch) AS new_epochs
FROM coord.assignment('pairs', :c);

-- Bad joins.
\set VERBOSITY default
SELECT coord.join_group('pairs', :c, '{left}');
SELECT coord.join_group('bad', :c, '{left}', assignor => 'sticky');
SELECT coord.join_group('bad', :c);
SELECT coord.join_group('bad', :c, '{left,middle}');
SELECT coord.join_group('bad', :c, pattern => 'a)|(b');
SELECT coord.join_group('bad', :c, pattern => '(a*)*\1');
SELECT coord.join_group('bad', :c, pattern => '(?x) a');
SELECT coord.join_group('bad', :c, '{left}', revoke_timeout => '0');
SELECT coord.assignment('bad', :c);

DROP VIEW held;
DROP EXTENSION pg_coord;
