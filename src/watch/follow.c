/* Following the log from a position. */
#include "postgres.h"

#include "base/sleeper.h"
#include "log/changelog.h"
#include "tree/acl.h"
#include "tree/path.h"
#include "utils/snapmgr.h"
#include "watch/follow.h"
#include "log/history.h"
#include "watch/index.h"

typedef struct Reading
{
	Follower   *follower;
	int64		max_changes;
	CoordResult result;
} Reading;

bool
follow_covers(const Follower *follower, const Record *record)
{
	return record_is_change(record) && watch_covers(follower->path, follower->recursive, record);
}

void
follow_emit(Follower *follower, int64 position, const Record *change)
{
	if (!acl_permits(change->acl, follower->caller, PERMIT_READ))
		return;
	follower->emit(position, change, follower->argument);
	follower->emitted++;
}

static bool
read_row(int64 position, Records records, void *argument)
{
	Reading	 *reading = argument;
	Follower *follower = reading->follower;
	Record	  record;

	while (changelog_next_record(&records, &record))
	{
		if (follow_covers(follower, &record))
			follow_emit(follower, position, &record);
		else if (watch_misses(follower->path, follower->recursive, &record))
		{
			reading->result = fail(RESULT_POSITION_LOST,
								   "the import at position %lld was too large for the change log",
								   (long long) position);
			return false;
		}
	}
	follower->position = position;
	return follower->emitted < reading->max_changes;
}

static CoordResult
read_to_horizon(Reading *reading)
{
	int64	 after = reading->follower->position;
	int64	 horizon = changelog_horizon();
	Snapshot snapshot = store_snapshot();

	reading->result = history_check(after, snapshot);
	if (reading->result == RESULT_OK)
		changelog_visit(after, horizon, snapshot, read_row, reading);
	UnregisterSnapshot(snapshot);
	return reading->result;
}

CoordResult
follow_changes(Follower *follower, int64 after, int64 max_changes, int64 wait_ms)
{
	Reading		reading = {follower, max_changes};
	Moment		until = clock_after_ms(Min(wait_ms, SLEEP_IN_FUNCTION_MAX_MS));
	CoordResult result;
	bool		waiting = wait_ms > 0;

	follower->position = after;
	if (waiting)
		sleeper_listen(sleeper_key(follower->recursive ? SLEEP_ON_SUBTREE : SLEEP_ON_NODE,
								   follower->path, strlen(follower->path)));

	/* One more look after the time is up brings the position to the horizon. */
	while ((result = read_to_horizon(&reading)) == RESULT_OK && follower->emitted == 0 && waiting)
		waiting = sleeper_wait_for_client(until) && clock_now() < until;
	sleeper_stop();
	return result;
}

/* Applies act to the key of each reader whom the change concerns. Returns whether any was true. */
static bool
for_readers_of(const Record *change, bool (*act)(SleepKey key))
{
	const char *path = change->text;
	size_t		length = strlen(path);
	bool		any = act(sleeper_key(SLEEP_ON_NODE, path, length));

	for (; change->kind != RECORD_CHILDREN && length > 0; length = path_parent_length(path, length))
		any |= act(sleeper_key(SLEEP_ON_SUBTREE, path, length));
	return any;
}

bool
follow_has_readers(const Record *change)
{
	return for_readers_of(change, sleeper_is_listened_to);
}

bool
follow_wake_readers(Records records)
{
	bool   any = false;
	Record record;

	while (changelog_next_record(&records, &record))
		any |= record_is_change(&record) && for_readers_of(&record, sleeper_wake);
	return any;
}
