-- Upgrade scripts end with this part too, so all of it must bear being run again.

-- A publication FOR ALL TABLES cannot leave our tables out. Their rows would collide with the
-- subscriber's own and stop the whole subscription.
DO $$
DECLARE
    store regclass;
BEGIN
    FOR store IN SELECT oid FROM pg_class WHERE relnamespace = 'coord_store'::regnamespace AND relkind = 'r'
    LOOP
        EXECUTE format('CREATE OR REPLACE TRIGGER replicated BEFORE INSERT OR UPDATE OR DELETE ON %1$s
                            FOR EACH ROW EXECUTE FUNCTION coord_store.ignore_replicated();
                        ALTER TABLE %1$s ENABLE REPLICA TRIGGER replicated', store);
    END LOOP;
END
$$;

-- USAGE on schema coord is the one gate. Default privileges must neither close what lies behind
-- it nor open the tables, so every privilege of the extension's objects is stated here.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        WITH member AS (
            SELECT classid, objid
            FROM pg_depend
            WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_coord')
        ), object (kind, name, acl, owner, public) AS (
            SELECT 'TABLE', oid::regclass::text, relacl, relowner,
                   CASE WHEN relnamespace = 'coord'::regnamespace THEN 'SELECT' END
            FROM pg_class JOIN member ON (classid, objid) = ('pg_class'::regclass, oid)
            WHERE relkind IN ('r', 'v')
          UNION ALL
            SELECT 'ROUTINE', oid::regprocedure::text, proacl, proowner,
                   CASE WHEN proname NOT IN ('install', 'note_restored', 'ignore_replicated') THEN 'EXECUTE' END
            FROM pg_proc JOIN member ON (classid, objid) = ('pg_proc'::regclass, oid)
          UNION ALL
            SELECT 'SCHEMA', nspname, nspacl, nspowner, NULL
            FROM pg_namespace JOIN member ON (classid, objid) = ('pg_namespace'::regclass, oid)
        )
        SELECT format('REVOKE ALL ON %s %s FROM %s;', kind, name,
                      array_to_string('PUBLIC'::text || ARRAY(SELECT DISTINCT grantee::regrole::text
                                                              FROM aclexplode(acl)
                                                              WHERE grantee NOT IN (0, owner)), ', '))
               || CASE WHEN public IS NULL THEN ''
                       ELSE format('GRANT %s ON %s %s TO PUBLIC', public, kind, name) END
        FROM object
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
