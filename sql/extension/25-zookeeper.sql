-- The views call these with 0 and ''. src/api/zookeeper.c says how a query's conditions get there.
CREATE FUNCTION coord_store.zookeeper_watches(of_session bigint, at_path text)
    RETURNS TABLE (session bigint, path text, recursive boolean, events integer, once boolean)
    AS 'MODULE_PATHNAME', 'coord_zookeeper_watches' LANGUAGE c STABLE STRICT;
COMMENT ON FUNCTION coord_store.zookeeper_watches IS 'the watches of ZooKeeper clients, if the current role may use their sessions';

CREATE FUNCTION coord_store.zookeeper_watch_counts(of_session bigint)
    RETURNS TABLE (session bigint, watches bigint)
    AS 'MODULE_PATHNAME', 'coord_zookeeper_watch_counts' LANGUAGE c STABLE STRICT;
COMMENT ON FUNCTION coord_store.zookeeper_watch_counts IS 'how many of them each session has';

