#include "postgres.h"

#include "access/xlog.h"
#include "base/counter.h"
#include "base/database.h"
#include "base/settings.h"
#include "log/changelog.h"
#include "log/history.h"

#define TRIM_BATCH 2000
#define TRIM_RETRY_MS 100

/* Watches that are further behind than this lose their events, rather than the log its bounds. */
#define DISPATCH_GRACE_MS 10000

typedef struct History
{
	RowId row;
	int64 log_start;
	int64 timeline;
	bool  only_row; /* the key; true */
} History;

static const size_t history_columns[] = {offsetof(History, log_start), offsetof(History, timeline),
										 offsetof(History, only_row)};

static const StoreTable history_table = STORE_TABLE("history", history_columns);

static History
read_history(Snapshot snapshot)
{
	History history = {.only_row = true};

	if (!store_get(&history_table, &history, snapshot))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("coord_store.history is empty"));
	return history;
}

void
history_begin(void)
{
	History history = {
		.log_start = counter_next(), .timeline = GetWALInsertionTimeLine(), .only_row = true};

	store_insert(&history_table, &history);
}

void
history_load(void)
{
	LogRow	newest = {.position = 0, .logged_at = GetCurrentTimestamp(), .bytes_logged = 0};
	History history = read_history(NULL);
	int64	last;

	changelog_newest(NULL, &newest);
	last = Max(newest.position, history.log_start);
	counter_resume(last, newest.logged_at, history.timeline);

	SpinLockAcquire(&my_database->mutex);
	my_database->last_committed = my_database->last_drawn = last;
	my_database->bytes_logged = newest.bytes_logged;
	SpinLockRelease(&my_database->mutex);

	/*
	 * Whoever was listening before a restart has lost the connection, and knows it. A later load
	 * may be rolled back, or follow one that was, and must skip nothing.
	 */
	if (my_database->dispatched == 0)
		my_database->dispatched = last;
}

void
history_follow_replay(Snapshot snapshot)
{
	LogRow newest = {.position = 0, .horizon = 0};
	int64  start = history_start(snapshot);

	changelog_newest(snapshot, &newest);
	SpinLockAcquire(&my_database->mutex);
	my_database->last_drawn = Max(newest.position, start);
	my_database->last_committed = Max(newest.horizon, start);
	SpinLockRelease(&my_database->mutex);
}

int64
history_start(Snapshot snapshot)
{
	return read_history(snapshot).log_start;
}

CoordResult
history_check(int64 position, Snapshot snapshot)
{
	int64 start = history_start(snapshot);
	int64 last_drawn = changelog_last_drawn();

	if (position < start)
		return fail(RESULT_POSITION_LOST, "position %lld is before the change log's start at %lld",
					(long long) position, (long long) start);
	if (position > last_drawn)
		return fail(RESULT_POSITION_LOST, "position %lld is beyond the change log's end at %lld",
					(long long) position, (long long) last_drawn);
	return RESULT_OK;
}

bool
history_timeline_changed(void)
{
	return read_history(NULL).timeline != GetWALInsertionTimeLine();
}

void
history_resume(bool afresh)
{
	Caller	caller = {.privileged = true, .patience_ms = PATIENCE_UNBOUNDED};
	History history = {.only_row = true};

	raise_unless_ok(store_lock(&caller, &history_table, &history, LockTupleNoKeyExclusive));
	history.timeline = GetWALInsertionTimeLine();
	if (afresh)
		history.log_start = counter_next();
	store_update(&history_table, &history);

	/* Brings the horizon above the new start. */
	changelog_mark();
}

/* When the row is to leave the log. */
static TimestampTz
end_of_retention(const LogRow *row, const LogRow *newest, TimestampTz now)
{
	bool over_size =
		newest->bytes_logged - row->bytes_logged > (int64) setting_change_log_size_kb * 1024;
	int64 keep_ms = over_size ? 0 : setting_change_retention_ms;

	/* The clock has stepped back, which must not lift the bound on size. */
	if (over_size && row->logged_at > now)
		return now;
	if (row->position > my_database->dispatched)
		keep_ms = Max(keep_ms, DISPATCH_GRACE_MS);
	return TimestampTzPlusMilliseconds(row->logged_at, keep_ms);
}

/*
 * Deletes a batch of rows and gives the last position that has left. The newest row leaves only in
 * name: it stays as the floor of the counter, also in a dump.
 */
static Moment
delete_old_rows(const LogRow *newest, int64 *trimmed)
{
	/* Spares each batch the walk over the dead index entries of those before. */
	static int64 deleted_through = 0;

	TimestampTz now = GetCurrentTimestamp();
	StoreScan  *scan = changelog_scan(deleted_through, changelog_horizon(), NULL);
	Moment		next = MOMENT_NEVER;
	LogRow		row;

	for (int count = 0; next == MOMENT_NEVER && store_scan_next(scan, &row); count++)
	{
		if (count == 0)
			deleted_through = row.position - 1;
		if (count == TRIM_BATCH)
			next = MOMENT_AT_ONCE;
		else if (end_of_retention(&row, newest, now) <= now)
		{
			if (row.position < newest->position)
				store_delete(&log_table, &row);
			*trimmed = row.position;
		}
		else
		{
			/* Rows age one by one, but leave in batches. */
			Moment soonest = clock_after_ms(Min(setting_change_retention_ms / 10, 1000));
			Moment due = row.position > my_database->dispatched
							 ? clock_after_ms(TRIM_RETRY_MS)
							 : clock_at(end_of_retention(&row, newest, now));

			next = Max(due, soonest);
		}
	}
	store_scan_end(scan);
	return next;
}

Moment
history_trim(void)
{
	Caller	caller = {.privileged = true, .patience_ms = PATIENCE_NONE};
	History history = {.only_row = true};
	LogRow	newest;
	int64	trimmed = 0;
	Moment	next;

	if (!changelog_newest(NULL, &newest))
		return MOMENT_NEVER;
	if (store_lock(&caller, &history_table, &history, LockTupleNoKeyExclusive) != RESULT_OK)
		return clock_after_ms(TRIM_RETRY_MS);

	next = delete_old_rows(&newest, &trimmed);
	if (trimmed > history.log_start)
	{
		history.log_start = trimmed;
		store_update(&history_table, &history);
	}
	return next;
}
