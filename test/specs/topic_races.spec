# Topics change while groups are joined, and producers take turns.

setup
{
    CREATE EXTENSION pg_coord;
    CREATE TABLE s AS SELECT coord.open_session('1h') AS a;
    SELECT coord.create_topic('t', 2), coord.commit_offset('g', 't', 0, 1);
}
teardown { DROP TABLE s; DROP EXTENSION pg_coord; }

session first
setup           { BEGIN; }
step grow       { SELECT coord.create_topic('t', 3); }
step make       { SELECT coord.create_topic('t2', 1); }
step joining    { SELECT coord.join_group('g', a, pattern => 't.*') FROM s; }
step committing { SELECT coord.commit_offset('g', 't', 0, 2); }
step dropping   { SELECT coord.drop_group('g'); }
step reserving  { SELECT coord.reserve_offsets('t', 0, 5); }
step finish     { COMMIT; }
step undo       { ROLLBACK; }

session second
step join_name    { SELECT coord.join_group('g', a, ARRAY['t']) FROM s; }
step join_pattern { SELECT coord.join_group('g', a, pattern => 't.*') FROM s; }
step make_too     { SELECT coord.create_topic('t2', 1); }
step declare      { SELECT coord.create_topic('t', 2); }
step commit_1     { SELECT coord.commit_offset('g', 't', 1, 7); }
step reserve_0    { SELECT coord.reserve_offsets('t', 0); }
step reserve_1    { SELECT coord.reserve_offsets('t', 1); }
step has          { SELECT topic, partition, next_offset FROM s, coord.assignment('g', a); }
step offsets      { SELECT partition, next_offset, end_offset FROM coord.offsets ORDER BY 1; }

# Whichever comes first, the member ends up with every partition.
permutation grow join_name finish has
permutation make join_pattern finish has
permutation joining make_too finish has
permutation make make_too finish

# An open change delays only those whom it concerns.
permutation make join_name finish has
permutation grow commit_1 reserve_0 finish
permutation joining declare finish
permutation committing commit_1 finish offsets

# A commit without a session and a first member exclude each other.
permutation committing join_name finish has
permutation joining commit_1 finish
permutation dropping commit_1 finish offsets

# Offsets commit in order and without gaps.
permutation reserving reserve_1 reserve_0 finish offsets
permutation reserving reserve_0 undo offsets
