/*
 * Bookmarks: places in the WAL by which a caller reads its own writes on a standby.
 *
 * A position in the change log would not do, since positions commit out of order and a standby
 * cannot know which are still to come. A bare LSN would not either: after a failover that lost WAL,
 * the same LSN names other commits. So a bookmark has the timeline too.
 */
#ifndef COORD_BOOKMARK_H
#define COORD_BOOKMARK_H

#include "access/xlogdefs.h"
#include "base/result.h"

typedef struct Bookmark
{
	TimeLineID timeline;
	XLogRecPtr end;
} Bookmark;

/* Covers every commit of ours that has been acknowledged, or on a standby replayed. */
extern Bookmark bookmark_now(void);

/* Waits up to wait_ms for this server to get there. RESULT_POSITION_LOST if it never will. */
extern CoordResult bookmark_await(Bookmark bookmark, int64 wait_ms, bool *reached);

extern char		  *bookmark_print(Bookmark bookmark);
extern CoordResult bookmark_parse(const char *text, Bookmark *bookmark);

#endif
