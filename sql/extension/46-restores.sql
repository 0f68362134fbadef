CREATE FUNCTION coord.raise_numbers(above bigint) RETURNS void
    AS 'MODULE_PATHNAME', 'coord_raise_numbers' LANGUAGE c;
COMMENT ON FUNCTION coord.raise_numbers IS 'after a restore, makes all new tokens, revisions and ids greater than this';
