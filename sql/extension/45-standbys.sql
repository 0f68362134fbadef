CREATE FUNCTION coord.bookmark()
    RETURNS text AS 'MODULE_PATHNAME', 'coord_bookmark' LANGUAGE c;
COMMENT ON FUNCTION coord.bookmark IS 'names all that pg_coord has committed so far, for coord.await_bookmark';

CREATE FUNCTION coord.await_bookmark(bookmark text, wait interval DEFAULT '1s')
    RETURNS boolean AS 'MODULE_PATHNAME', 'coord_await_bookmark' LANGUAGE c;
COMMENT ON FUNCTION coord.await_bookmark IS 'waits until this server has what a bookmark names; false if it does not yet';

