# A member's open commit keeps its partitions, and delays nobody who does not need them.
# A owns partitions 2 and 3 and is to release 0 and 1, which B waits for. D owns all of topic u.

setup
{
    CREATE EXTENSION pg_coord;
    CREATE TABLE s AS SELECT coord.open_session('1h') AS a, coord.open_session('1h') AS b,
                             coord.open_session('1h') AS c, coord.open_session('1h') AS d;
    SELECT coord.create_topic('t', 4), coord.create_topic('u', 1),
           coord.join_group('g', a, ARRAY['t']), coord.join_group('g', b, ARRAY['t']),
           coord.join_group('g', d, ARRAY['u']) FROM s;
    CREATE FUNCTION attempt(call text) RETURNS text LANGUAGE plpgsql AS $$
    BEGIN
        EXECUTE format('SELECT coord.%s FROM s', call);
        RETURN 'done';
    EXCEPTION WHEN OTHERS THEN RETURN SQLSTATE;
    END $$;
}
teardown { DROP FUNCTION attempt; DROP TABLE s; DROP EXTENSION pg_coord; }

session worker
step begin        { BEGIN; }
step old_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM s; }
step commit_0     { SELECT attempt($$commit_offset('g', 't', 0, 10, a, expected => 0)$$); }
step commit_0_2   { SELECT attempt($$commit_offsets('g', 't', ARRAY[0, 2], ARRAY[10, 10], a)$$); }
step release_own  { SELECT attempt($$release('g', a, 't', ARRAY[0])$$); }
step finish       { COMMIT; }
step undo         { ROLLBACK; }

session other
step other_begin  { BEGIN; }
step release_0    { SELECT attempt($$release('g', a, 't', ARRAY[0])$$); }
step release_1    { SELECT attempt($$release('g', a, 't', ARRAY[1])$$); }
step commit_again { SELECT attempt($$commit_offset('g', 't', 0, 10, a, expected => 0)$$); }
step leave        { SELECT attempt($$leave_group('g', a)$$); }
step close        { SELECT attempt($$close_session(a)$$); }
step drop_topic   { SELECT attempt($$drop_topic('t')$$); }
step other_finish { COMMIT; }
step other_undo   { ROLLBACK; }

session third
step c_joins      { SELECT attempt($$join_group('g', c, ARRAY['t'])$$); }
step b_leaves     { SELECT attempt($$leave_group('g', b)$$); }
step b_commits    { SELECT attempt($$commit_offset('g', 't', 0, 5, b)$$); }
step d_commits    { SELECT attempt($$commit_offset('g', 'u', 0, 5, d)$$); }
step grow         { SELECT attempt($$create_topic('t', 5)$$); }
step b_has        { SELECT partition, state, next_offset FROM s, coord.assignment('g', b); }

# Others commit, join, grow the topic, release and leave meanwhile.
permutation begin commit_0_2 d_commits b_commits c_joins grow release_1 b_leaves finish

# Whatever takes the partition away waits, and holds up nobody while it does.
permutation begin commit_0 release_0 c_joins finish
permutation begin commit_0 release_0 undo b_has
permutation begin commit_0 leave d_commits finish b_has
permutation begin commit_0 close c_joins finish
permutation begin commit_0 release_0 release_own finish b_has
permutation begin commit_0 drop_topic finish

# A commit that waited for a release is refused, unless the release is rolled back.
permutation other_begin release_0 commit_0 other_finish b_has
permutation other_begin release_0 commit_0_2 other_finish b_has
permutation other_begin release_0 commit_0_2 other_undo
permutation other_begin leave commit_0 other_finish
permutation other_begin close commit_0 other_finish

# A retry that overtakes the first attempt does not count twice.
permutation begin commit_0 commit_again finish

# An old snapshot is no licence.
permutation old_snapshot release_0 commit_0 finish
permutation old_snapshot commit_again commit_0 finish
