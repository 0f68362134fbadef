CREATE EXTENSION pg_coord;
SELECT coord.open_session('1h') AS a, coord.open_session('1h') AS b, coord.open_session('1h') AS c,
       coord.open_session('1h') AS d, coord.open_session('1h') AS e \gset

-- A session counts once, and only while it lives
SELECT coord.arrive('/start', :a, 3), coord.arrive('/start', :a, 3), coord.arrive('/start', :b, 3);
SELECT coord.close_session(:b);
SELECT coord.arrive('/start', :c, 3);
SELECT coord.arrive('/start', :a, 2);
SELECT coord.arrive('/start', :d, 4);
SELECT coord.arrive('/start', :d, 3), coord.arrive('/start', :a, 3);

-- It stays open when they have gone, until it is deleted
SELECT coord.close_session(:a), coord.close_session(:c), coord.close_session(:d);
SELECT coord.arrive('/start', :e, 3);
SELECT name, value FROM coord.nodes WHERE path LIKE '/start/%';
SELECT coord.arrive('/start', :e, 1);
SELECT coord.delete('/start', recursive => true);
SELECT coord.arrive('/start', :e, 2), coord.arrive('/alone', :e, 1);

-- A path serves one purpose
SELECT coord.put('/start/zzz', '2'), coord.put('/config/a', '2'), coord.put('/door/open', 'yes');
SELECT coord.arrive('/start', coord.open_session(), 2);
SELECT coord.arrive('/config', :e, 2);
SELECT coord.arrive('/door', :e, 2);
\set VERBOSITY sqlstate
SELECT coord.try_lock('/alone', :e);
SELECT coord.try_lock('/lock', :e) IS NOT NULL AS granted;
SELECT coord.arrive('/lock', :e, 2);

SELECT coord.arrive('/bad', :e, 0);
SELECT coord.arrive('/bad', :e, NULL);
SELECT coord.arrive('/alone', :a, 1);
SELECT coord.exists('/bad');

DROP EXTENSION pg_coord;
