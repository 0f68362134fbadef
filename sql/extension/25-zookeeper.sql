CREATE FUNCTION coord_store.zookeeper_watches()
    RETURNS TABLE (session bigint, path text, recursive boolean, events integer, once boolean)
    AS 'MODULE_PATHNAME', 'coord_zookeeper_watches' LANGUAGE c STABLE;
COMMENT ON FUNCTION coord_store.zookeeper_watches IS 'the watches of ZooKeeper clients, if the current role may use their sessions';

