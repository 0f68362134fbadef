# Functions see the latest committed state at every isolation level; views use the snapshot.

setup
{
    CREATE EXTENSION pg_coord;
    CREATE TABLE held AS SELECT coord.open_session('1h') AS session, coord.create('/n', '1');
}
teardown { DROP TABLE held; DROP EXTENSION pg_coord; }

session old
step repeatable   { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM held; }
step serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM held; }
step read         { SELECT coord.get_text('/n'), value FROM coord.nodes WHERE path = '/n'; }
step cas          { SELECT coord.set('/n', 'stale', 0); }
step add          { SELECT coord.increment('/n'); }
step make_child   { SELECT coord.create('/n/child'); }
step remove       { SELECT coord.delete('/n'); }
step use_session
{
    DO $$ BEGIN PERFORM coord.create('/mine', session => session) FROM held;
    EXCEPTION WHEN SQLSTATE 'ZK006' THEN RAISE NOTICE 'the session has ended'; END $$;
}
step finish       { COMMIT; }

session new
step changed      { SELECT coord.set('/n', '10'); }
step child_made   { SELECT coord.create('/n/child'); }
step closed       { SELECT coord.close_session(session) FROM held; }
step outcome      { SELECT coord.get_text('/n'), coord.exists('/mine'); }

permutation repeatable changed read finish
permutation repeatable changed cas finish outcome
permutation repeatable changed add finish outcome
permutation serializable changed add finish outcome
permutation repeatable child_made make_child finish
permutation serializable child_made remove finish
permutation repeatable closed use_session finish outcome
