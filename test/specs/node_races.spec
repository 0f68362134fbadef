# Writers of one node take turns, and the second acts on what the first has left.

setup
{
    CREATE EXTENSION pg_coord;
    DO $$ BEGIN PERFORM coord.create('/p'), coord.create('/n', '0'), coord.create('/other'); END $$;
}
teardown { DROP EXTENSION pg_coord; }

session a
setup           { BEGIN; }
step a_create   { SELECT coord.create('/p/c'); }
step a_next     { SELECT coord.create('/p/s', sequential => true); }
step a_put      { SELECT coord.put('/new/c', 'a'); }
step a_cas      { SELECT coord.set('/n', '10', 0); }
step a_check    { SELECT coord.check('/n', 0); }
step a_delete   { SELECT coord.delete('/p'); }
step a_remake   { SELECT coord.delete('/n'), coord.create('/n', '20'); }
step a_commit   { COMMIT; }
step a_abort    { ROLLBACK; }

session b
step b_create   { SELECT coord.create('/p/c'); }
step b_next     { SELECT coord.create('/p/s', sequential => true); }
step b_put      { SELECT coord.put('/new/c', 'b'); }
step b_put_in_p { SELECT coord.put('/p/c', 'b'); }
step b_cas      { SELECT coord.set('/n', 'b', 0); }
step b_add      { SELECT coord.increment('/n'); }
step b_delete   { SELECT coord.delete('/p'); }
step b_prune    { SELECT coord.delete('/p', recursive => true); }
step b_read     { SELECT coord.get_text('/n'), coord.exists('/p/c'); }
step b_other    { SELECT coord.set('/other', 'b'); }

permutation a_create b_create a_commit
permutation a_create b_create a_abort
permutation a_next b_next a_commit
permutation a_next b_next a_abort
permutation a_put b_put a_commit
permutation a_put b_put a_abort
permutation a_cas b_cas a_commit
permutation a_cas b_cas a_abort
permutation a_cas b_add a_commit
permutation a_remake b_add a_commit
permutation a_check b_cas a_commit

# No child is left without its parent.
permutation a_create b_delete a_commit
permutation a_create b_prune a_commit b_read
permutation a_delete b_create a_commit
permutation a_delete b_put_in_p a_commit b_read

# Readers, and writers of other nodes, do not wait.
permutation a_cas a_create b_read b_other a_commit b_read
