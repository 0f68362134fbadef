/*
 * Watches that are reported by NOTIFY.
 *
 * A watch is a row, so it lasts as long as its session, and its coming and going are records in the
 * change log. Writers never notify, which would take a lock that ends group commit: the database's
 * worker follows the log and does (dispatch.h).
 */
#ifndef COORD_WATCH_H
#define COORD_WATCH_H

#include "log/record.h"
#include "store/store.h"
#include "utils/jsonpath.h"

#define WATCH_CONDITION_MAX_BYTES 16384

/* See watch_covers. */
#define EVENTS_POSSIBLE(recursive) (EVENTS_ALL & ~((recursive) ? EVENT_BIT(RECORD_CHILDREN) : 0))

typedef struct Watch
{
	RowId		row;
	int64		id;
	int64		session;
	int64		start;		/* the horizon when it was asked for: it sees every change after that */
	int32		terms_hash; /* of the fields below, to find an equal watch by */
	int32		events;		/* of EVENT_BIT */
	bool		recursive;
	bool		once;
	const char *path;
	JsonPath   *condition; /* or NULL */
} Watch;

extern const StoreTable watch_table;

/* For attach_database: counts the stored watches against coord.max_watches. */
extern void watch_count_stored(void);

/* Sets the id, which is that of an equal watch if the session has one. events may be 0 for all. */
extern CoordResult watch_add(Caller *caller, Watch *watch);

/* RESULT_NO_ROW if it is gone already. */
extern CoordResult watch_remove(Caller *caller, int64 id);

/* The same without regard to its session. */
extern CoordResult watch_delete(Caller *caller, int64 id);

/* A SessionHolding. */
extern CoordResult watch_release_session(Caller *caller, int64 session);

#endif
