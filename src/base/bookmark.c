#include "postgres.h"

#include "access/timeline.h"
#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "base/bookmark.h"
#include "base/replication.h"
#include "base/sleeper.h"

/* Replay wakes nobody, and is usually less than this behind. */
#define POLL_MS 1

static Bookmark
end_of_wal(void)
{
	Bookmark here;

	here.end =
		RecoveryInProgress() ? GetXLogReplayRecPtr(&here.timeline) : GetFlushRecPtr(&here.timeline);
	return here;
}

/* The primary's WAL may end in commits that are under way, and that a lossless failover drops. */
Bookmark
bookmark_now(void)
{
	if (RecoveryInProgress())
		return end_of_wal();
	return (Bookmark){GetWALInsertionTimeLine(), replication_noted()};
}

static bool
is_in_history(Bookmark bookmark, TimeLineID timeline)
{
	List	 *history = readTimeLineHistory(timeline);
	ListCell *cell;

	foreach (cell, history)
	{
		const TimeLineHistoryEntry *ancestor = lfirst(cell);

		if (ancestor->tli == bookmark.timeline)
			return bookmark.end <= ancestor->end;
	}
	return false;
}

CoordResult
bookmark_await(Bookmark bookmark, int64 wait_ms, bool *reached)
{
	Moment until = clock_after_ms(Min(wait_ms, SLEEP_IN_FUNCTION_MAX_MS));

	for (;;)
	{
		Bookmark here = end_of_wal();

		if (here.timeline > bookmark.timeline && !is_in_history(bookmark, here.timeline))
			return fail_with_hint(
				RESULT_POSITION_LOST,
				"Read again on the primary, and repeat the writes that are missing.",
				"a failover lost the WAL of bookmark %s", bookmark_print(bookmark));
		*reached = here.timeline >= bookmark.timeline && here.end >= bookmark.end;
		if (*reached || clock_now() >= until)
			return RESULT_OK;
		sleeper_wait_for_client(clock_after_ms(POLL_MS));
	}
}

char *
bookmark_print(Bookmark bookmark)
{
	return psprintf("%u-%X/%X", bookmark.timeline, LSN_FORMAT_ARGS(bookmark.end));
}

CoordResult
bookmark_parse(const char *text, Bookmark *bookmark)
{
	uint32 high = 0;
	uint32 low = 0;

	/* Printing it again finds whatever sscanf passes over or cannot hold. */
	bookmark->timeline = 0;
	sscanf(text, "%10u-%8X/%8X", &bookmark->timeline, &high, &low);
	bookmark->end = (uint64) high << 32 | low;
	if (bookmark->timeline == 0 || strcmp(text, bookmark_print(*bookmark)) != 0)
		return fail_with_hint(RESULT_BAD_ARGUMENT, "Pass what coord.bookmark returned.",
							  "\"%s\" is not a bookmark", text);
	return RESULT_OK;
}
