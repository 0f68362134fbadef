
CREATE FUNCTION coord.register(service text, session bigint, address text, meta jsonb DEFAULT '{}')
    RETURNS text AS 'MODULE_PATHNAME', 'coord_register' LANGUAGE c;
COMMENT ON FUNCTION coord.register IS 'announces an instance of a service while the session lasts, and returns its node';

CREATE FUNCTION coord.deregister(service text, session bigint, address text)
    RETURNS boolean AS 'MODULE_PATHNAME', 'coord_deregister' LANGUAGE c;
COMMENT ON FUNCTION coord.deregister IS 'withdraws an instance; false if the session had not registered it';

CREATE FUNCTION coord.discover(service text, filter jsonb DEFAULT '{}')
    RETURNS TABLE (address text, meta jsonb, session bigint, path text)
    AS 'MODULE_PATHNAME', 'coord_discover' LANGUAGE c ROWS 20;
COMMENT ON FUNCTION coord.discover IS 'the live instances of a service whose meta contains the filter';
