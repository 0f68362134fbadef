CREATE EXTENSION pg_coord;
\set VERBOSITY sqlstate
SELECT coord.open_session('1h', 'a') AS a, coord.open_session('1h', 'b') AS b,
       coord.open_session('1h', 'c') AS c \gset
CREATE VIEW leading_now AS
SELECT s.name, l.value FROM coord.leader('/election') l JOIN coord.sessions s USING (session);

-- The first candidate leads, and the others wait in line
TABLE leading_now;
SELECT coord.campaign('/election', :a, 'a:1') AS first \gset
SELECT coord.campaign('/election', :b, '{"port": 2}'::jsonb), coord.campaign('/election', :c);
TABLE leading_now;
SELECT token = :first AS same_token, coord.fence('/election', token) FROM coord.leader('/election');
SELECT state, place, mode, session_name FROM coord.locks;

-- Campaigning again keeps the place and the token, and writes only new data
SELECT coord.campaign('/election', :a, 'a:2') = :first AS updated,
       coord.campaign('/election', :a, 'a:2') = :first AS repeated,
       coord.campaign('/election', :a) = :first AS polled,
       coord.campaign('/election', :c, '\xff'::bytea) AS in_line;
TABLE leading_now;
SELECT version FROM coord.children('/election') WHERE session = :a;

-- A deposed leader goes to the back, and its successor is untouched
SELECT coord.delete(node) FROM coord.locks WHERE state = 'held';
SELECT coord.campaign('/election', :a, 'back');
SELECT coord.fence('/election', :first);
TABLE leading_now;
SELECT coord.campaign('/election', :b) > :first AS token_grew;

-- Resigning; data that is not text has no value
SELECT coord.resign('/election', :b), coord.resign('/election', :b) AS again;
TABLE leading_now;
SELECT coord.resign('/election', :a) AS left_the_line, coord.close_session(:c);
TABLE leading_now;
SELECT coord.campaign('/election', :c);

-- A lock that several may hold has no leader
SELECT coord.try_lock('/shared', :a, shared => true) IS NOT NULL AS granted,
       (SELECT count(*) FROM coord.leader('/shared')) AS leaders;
SELECT coord.campaign('/shared', :a);
SELECT coord.campaign('/election', NULL);
SELECT coord.campaign('/election', :a, repeat('x', 1024 * 1024 + 1));
SELECT * FROM coord.leader(NULL);

DROP VIEW leading_now;
DROP EXTENSION pg_coord;
