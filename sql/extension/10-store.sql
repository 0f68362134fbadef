\echo Use "CREATE EXTENSION pg_coord" to load this file. \quit

-- Schema coord may exist already and be someone else's, so no bare name may resolve to it.
SET LOCAL search_path = pg_catalog, pg_temp;

-- Tables and helpers live in a schema of their own, which no grant on schema coord reaches.
-- The C code knows each table's columns by their order.
CREATE SCHEMA coord_store;
COMMENT ON SCHEMA coord_store IS 'pg_coord''s own tables: use the functions and views of schema coord';

CREATE TYPE coord_store.acl;

CREATE FUNCTION coord_store.acl_in(cstring) RETURNS coord_store.acl
    AS 'MODULE_PATHNAME', 'coord_acl_in' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION coord_store.acl_in IS 'reads an ACL from an array of entries';

CREATE FUNCTION coord_store.acl_out(coord_store.acl) RETURNS cstring
    AS 'MODULE_PATHNAME', 'coord_acl_out' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION coord_store.acl_out IS 'writes an ACL as an array of entries, with roles by name';

CREATE TYPE coord_store.acl (INPUT = coord_store.acl_in, OUTPUT = coord_store.acl_out, STORAGE = extended);

CREATE FUNCTION coord_store.may_read(coord_store.acl) RETURNS boolean
    AS 'MODULE_PATHNAME', 'coord_may_read' LANGUAGE c STABLE STRICT PARALLEL SAFE COST 5;
COMMENT ON FUNCTION coord_store.may_read IS 'whether the ACL lets the current role read';

CREATE FUNCTION coord_store.may_use(owner oid) RETURNS boolean
    AS 'MODULE_PATHNAME', 'coord_may_use' LANGUAGE c STABLE PARALLEL SAFE;
COMMENT ON FUNCTION coord_store.may_use IS 'whether the current role may use a session of this owner';

CREATE FUNCTION coord_store.whole_data(node tid) RETURNS bytea
    AS 'MODULE_PATHNAME', 'coord_whole_data' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION coord_store.whole_data IS 'the data of a row of coord_store.node; NULL unless the current role may read it';

CREATE FUNCTION coord_store.data_of(node tid, chunks integer, tail bytea) RETURNS bytea
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN CASE WHEN chunks IS NULL THEN tail ELSE coord_store.whole_data(node) END;
COMMENT ON FUNCTION coord_store.data_of IS 'a node''s data, from the columns of its row';

CREATE FUNCTION coord_store.text_or_null(bytea) RETURNS text
    AS 'MODULE_PATHNAME', 'coord_text_or_null' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION coord_store.text_or_null IS 'UTF-8 data as text; NULL for other data';

-- The C code checks no constraints, so only the rows of a restore reach this. A trigger would miss
-- those that come with --disable-triggers.
CREATE FUNCTION coord_store.note_restored(number bigint) RETURNS boolean
    AS 'MODULE_PATHNAME', 'coord_note_restored' LANGUAGE c STRICT;
COMMENT ON FUNCTION coord_store.note_restored(bigint) IS 'keeps new numbers above one that a restore brings';

CREATE FUNCTION coord_store.note_restored(number bigint, drawn_at timestamptz) RETURNS boolean
    AS 'MODULE_PATHNAME', 'coord_note_restored' LANGUAGE c STRICT;
COMMENT ON FUNCTION coord_store.note_restored(bigint, timestamptz)
    IS 'the same, and keeps them as far ahead of the clock as that one was';

CREATE FUNCTION coord_store.ignore_replicated() RETURNS trigger
    AS 'MODULE_PATHNAME', 'coord_ignore_replicated' LANGUAGE c;
COMMENT ON FUNCTION coord_store.ignore_replicated IS 'keeps a subscription from changing the table';

CREATE FUNCTION coord_store.install() RETURNS void
    AS 'MODULE_PATHNAME', 'coord_install' LANGUAGE c;
COMMENT ON FUNCTION coord_store.install IS 'starts the change log of a new installation';

-- A large value's leading part. Its end stays in the node's row.
CREATE TABLE coord_store.chunk (
    blob   bigint  NOT NULL,
    number integer NOT NULL,
    bytes  bytea   NOT NULL,
    PRIMARY KEY (blob, number)
) USING heap WITH (toast_tuple_target = 8160);
ALTER TABLE coord_store.chunk ALTER bytes SET STORAGE external;

-- Values are not compressed: that would cost more than the rest of a write. The key comes before
-- all that can be NULL, so that it is at a fixed place in a row.
CREATE TABLE coord_store.node (
    created_rev      bigint      NOT NULL,
    modified_rev     bigint      NOT NULL,
    children_rev     bigint      NOT NULL,
    created_at       timestamptz NOT NULL,
    modified_at      timestamptz NOT NULL,
    children_created bigint      NOT NULL,
    version          integer     NOT NULL,
    children_version integer     NOT NULL,
    acl_version      integer     NOT NULL,
    num_children     integer     NOT NULL,
    depth            smallint    NOT NULL,
    container        boolean     NOT NULL,
    path             text COLLATE "C" NOT NULL,
    acl              coord_store.acl NOT NULL,
    session          bigint,
    ttl_ms           bigint,
    sweep_at         timestamptz,
    blob             bigint,
    chunks           integer,
    tail             bytea,
    PRIMARY KEY (depth, path)
) USING heap WITH (fillfactor = 80, toast_tuple_target = 4080);
ALTER TABLE coord_store.node ALTER tail SET STORAGE external, ALTER path SET STORAGE main;
CREATE INDEX node_by_session ON coord_store.node (session) WHERE session IS NOT NULL;
CREATE INDEX node_by_sweep_at ON coord_store.node (sweep_at) WHERE sweep_at IS NOT NULL;

CREATE TABLE coord_store.session (
    id         bigint      PRIMARY KEY,
    opened_at  timestamptz NOT NULL,
    timeout_ms integer,
    owner      oid,
    pid        integer,
    name       text,
    secret     bytea       NOT NULL
) USING heap;

CREATE TABLE coord_store.tombstone (
    session    bigint      PRIMARY KEY,
    release_at timestamptz NOT NULL
) USING heap;

CREATE TABLE coord_store.watch (
    id         bigint  PRIMARY KEY,
    session    bigint  NOT NULL,
    start      bigint  NOT NULL,
    terms_hash integer NOT NULL,
    events     integer NOT NULL,
    recursive  boolean NOT NULL,
    once       boolean NOT NULL,
    path       text COLLATE "C" NOT NULL,
    condition  jsonpath
) USING heap;
CREATE INDEX watch_by_session ON coord_store.watch (session, terms_hash);
CREATE INDEX watch_by_path ON coord_store.watch (path);

CREATE TABLE coord_store.log (
    position     bigint      PRIMARY KEY,
    logged_at    timestamptz NOT NULL,
    bytes_logged bigint      NOT NULL,
    horizon      bigint      NOT NULL,
    records      bytea       NOT NULL
) USING heap WITH (toast_tuple_target = 8160);
ALTER TABLE coord_store.log ALTER records SET STORAGE external;

CREATE TABLE coord_store.history (
    log_start bigint  NOT NULL,
    timeline  bigint  NOT NULL,
    only_row  boolean PRIMARY KEY CHECK (only_row)
) USING heap;

-- A dump holds the nodes and the log's newest row, which is above every number in use. Sessions
-- belong to the server that their clients talk to: after a restore, ephemeral nodes are deleted.
SELECT pg_catalog.pg_extension_config_dump('coord_store.chunk', '');
SELECT pg_catalog.pg_extension_config_dump('coord_store.node', '');
SELECT pg_catalog.pg_extension_config_dump('coord_store.log',
    'WHERE position = (SELECT pg_catalog.max(position) FROM coord_store.log)');

ALTER TABLE coord_store.node ADD CONSTRAINT restored
    CHECK (coord_store.note_restored(greatest(modified_rev, children_rev)));
ALTER TABLE coord_store.log ADD CONSTRAINT restored
    CHECK (coord_store.note_restored(position, logged_at));

