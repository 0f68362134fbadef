# A fence keeps its token valid until its transaction ends, and delays nothing else.

setup
{
    CREATE EXTENSION pg_coord;
    CREATE TABLE client AS
    SELECT name, coord.open_session('1h', name) AS id, NULL::bigint AS token
    FROM unnest(ARRAY['holder', 'next', 'late']) name;
    CREATE FUNCTION id(text) RETURNS bigint RETURN (SELECT id FROM client WHERE name = $1);
    CREATE FUNCTION fence() RETURNS text LANGUAGE plpgsql AS $$
    BEGIN
        RETURN coord.fence('/lock', token) FROM client WHERE name = 'holder';
    EXCEPTION WHEN SQLSTATE 'ZK007' THEN
        RETURN 'refused';
    END $$;
    UPDATE client SET token = coord.try_lock('/lock', id) WHERE name = 'holder';
    DO $$ BEGIN PERFORM coord.request_lock('/lock', id('next')); END $$;
}
teardown { DROP FUNCTION id, fence; DROP TABLE client; DROP EXTENSION pg_coord; }

session writer
step w_begin   { BEGIN; }
step w_stale   { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM coord.locks; }
step w_fence   { SELECT fence(); }
step w_unlock  { SELECT coord.unlock('/lock', id('holder')); }
step w_commit  { COMMIT; }

session remover
step r_begin   { BEGIN; }
step r_unlock  { SELECT coord.unlock('/lock', id('holder')); }
step r_delete  { SELECT coord.delete(node) FROM coord.locks WHERE state = 'held'; }
step r_close   { SELECT coord.close_session(id('holder')); }
step r_commit  { COMMIT; }
step r_abort   { ROLLBACK; }

session other
step o_fence   { SELECT fence(); }
step o_queue   { SELECT coord.request_lock('/lock', id('late')); }
step o_show    { SELECT session_name, state FROM coord.locks; }

# Every way of taking the lock away waits for the fence. Others can queue behind a waiting release.
permutation w_begin w_fence o_fence r_unlock o_queue o_show w_commit o_show
permutation w_begin w_fence r_delete w_commit o_show
permutation w_begin w_fence r_close w_commit o_show

# A later fence does not pass a waiting release, but the earlier one may fence again.
permutation w_begin w_fence r_unlock o_fence(r_unlock) w_fence w_commit

# The fenced transaction may itself unlock, even while another release waits for it.
permutation w_begin w_fence r_unlock w_unlock w_commit o_show

# A fence waits for the outcome of a removal that has not committed.
permutation r_begin r_unlock w_fence r_commit
permutation r_begin r_unlock w_fence r_abort
permutation r_begin r_delete w_fence r_commit
permutation r_begin r_delete w_fence r_abort

# An old snapshot does not make an old token good.
permutation w_stale r_unlock w_fence w_commit
