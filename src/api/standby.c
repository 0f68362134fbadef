/* The SQL functions for reading one's own writes on a standby. */
#include "postgres.h"

#include "api/door.h"
#include "base/bookmark.h"
#include "base/xact.h"
#include "utils/builtins.h"

PG_FUNCTION_INFO_V1(coord_bookmark);
PG_FUNCTION_INFO_V1(coord_await_bookmark);

/* coord.bookmark() */
Datum
coord_bookmark(PG_FUNCTION_ARGS)
{
	sql_reader();
	if (xact_has_written())
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("a bookmark cannot cover the writes of its own transaction"),
				errhint("Commit first."));
	PG_RETURN_TEXT_P(cstring_to_text(bookmark_print(bookmark_now())));
}

/* coord.await_bookmark(bookmark, wait): returns whether this server has what it covers. */
Datum
coord_await_bookmark(PG_FUNCTION_ARGS)
{
	Bookmark bookmark;
	bool	 reached = false;

	sql_reader();
	raise_unless_ok(bookmark_parse(text_argument(fcinfo, 0), &bookmark));
	raise_unless_ok(bookmark_await(bookmark, wait_argument(fcinfo, 1), &reached));
	PG_RETURN_BOOL(reached);
}
