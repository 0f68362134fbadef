#include "postgres.h"

#include "access/xact.h"
#include "base/database.h"
#include "base/replication.h"
#include "base/sleeper.h"
#include "log/changelog.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "log/history.h"
#include "zookeeper/batch.h"
#include "zookeeper/feed.h"
#include "zookeeper/role.h"
#include "zookeeper/watches.h"

typedef struct Positions
{
	int64 *items; /* ascending */
	int	   count;
	int	   capacity;
} Positions;

static Oid			 installation;
static int64		 delivered_through;
static Positions	 delivered_above;
static bool			 listening; /* for commits */
static bool			 behind;	/* something may have committed since the latest snapshot */
static bool			 withheld;
static Moment		 closed_until;
static Snapshot		 snapshot;
static MemoryContext row_context;

void
feed_start(void)
{
	installation = my_database->installation;
	delivered_through = changelog_horizon();
	delivered_above.capacity = 64;
	delivered_above.items =
		MemoryContextAlloc(TopMemoryContext, delivered_above.capacity * sizeof(int64));
	row_context = AllocSetContextCreate(TopMemoryContext, "log row", ALLOCSET_DEFAULT_SIZES);
}

int64
feed_horizon(void)
{
	return delivered_through;
}

static void
positions_insert(Positions *positions, int index, int64 position)
{
	if (positions->count == positions->capacity)
	{
		positions->capacity *= 2;
		positions->items = repalloc(positions->items, positions->capacity * sizeof(int64));
	}
	memmove(&positions->items[index + 1], &positions->items[index],
			(positions->count++ - index) * sizeof(int64));
	positions->items[index] = position;
}

static void
advance_to(int64 horizon)
{
	Positions *above = &delivered_above;
	int		   passed = 0;

	while (passed < above->count && above->items[passed] <= horizon)
		passed++;
	above->count -= passed;
	memmove(above->items, above->items + passed, above->count * sizeof(int64));
	delivered_through = Max(delivered_through, horizon);
}

static void
deliver_row(const LogRow *row)
{
	Records		records = changelog_records(row);
	const char *first = records.next;
	size_t		offset = 0;
	Record		record;

	while (changelog_next_record(&records, &record))
	{
		batch_reply_before(row->position, offset);
		if (record_is_change(&record))
			watches_fire(&record);
		else if (record.kind == RECORD_UNLOGGED)
			watches_drop_those_who_miss(&record);
		offset = records.next - first;
	}
}

/* Can be run again after an error. */
static void
deliver_rows(int64 horizon, Snapshot visible)
{
	StoreScan	 *scan = changelog_scan(delivered_through, PG_INT64_MAX, visible);
	MemoryContext outer = MemoryContextSwitchTo(row_context);
	Positions	 *above = &delivered_above;
	LogRow		  row;

	for (int index = 0; store_scan_next(scan, &row); MemoryContextReset(row_context))
	{
		bool known = index < above->count && above->items[index] == row.position;

		CHECK_FOR_INTERRUPTS();
		if (!known && watches_count() > 0)
			deliver_row(&row);
		if (row.position <= horizon)
			advance_to(row.position);
		else if (known)
			index++;
		else
			positions_insert(above, index++, row.position);
	}
	MemoryContextSwitchTo(outer);
	store_scan_end(scan);
}

Snapshot
feed_open(void)
{
	MemoryContext outer = CurrentMemoryContext;
	int64		  horizon;
	Snapshot	  visible;
	bool		  presentable;

	if (IsTransactionState() || clock_now() < closed_until)
		return snapshot;

	StartTransactionCommand();
	MemoryContextSwitchTo(outer);
	if (store_hold_installation() != installation)
		ereport(FATAL, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("terminating the pg_coord listener because the extension was dropped"));
	presentable = listener_role->push_snapshot(&horizon);
	visible = GetActiveSnapshot();
	withheld = !replication_is_confirmed();
	if (withheld || !presentable)
		return NULL;

	/* With nobody to tell, it is enough to note which rows above the horizon are visible. */
	if (watches_count() == 0)
		advance_to(horizon);
	if (changelog_last_drawn() > delivered_through)
	{
		/* Trimming does not wait for us. What it took may have been anywhere in the tree. */
		if (watches_count() > 0 && history_start(visible) > delivered_through)
			watches_drop_those_who_miss(&(Record){.kind = RECORD_UNLOGGED, .text = "/"});
		deliver_rows(horizon, visible);
	}
	advance_to(horizon);
	behind = false;
	snapshot = visible;
	return snapshot;
}

bool
feed_awaits_standby(void)
{
	return withheld && IsTransactionState();
}

void
feed_close(void)
{
	MemoryContext outer = CurrentMemoryContext;
	bool		  wanted = watches_count() > 0;

	if (IsTransactionState())
	{
		PopActiveSnapshot();
		CommitTransactionCommand();
		MemoryContextSwitchTo(outer);
	}
	snapshot = NULL;

	if (wanted && !listening)
	{
		sleeper_listen(sleeper_key(SLEEP_ON_LOG, NULL, 0));
		SetLatch(MyLatch); /* for what has committed since the snapshot */
	}
	else if (listening && !wanted)
		sleeper_stop();
	listening = wanted;
}

void
feed_abandon(Moment until)
{
	snapshot = NULL;
	listening = false; /* a rollback stops it */
	closed_until = until;
}

void
feed_deliver(bool latched)
{
	bool reported = batch_exchange();

	/* One opened earlier might not see the batch that has just been reported. */
	Assert(!IsTransactionState());
	behind |= latched || reported;
	if (watches_count() == 0)
		advance_to(changelog_horizon());
	else if (behind && changelog_last_drawn() > delivered_through && feed_open() == NULL)
		return;
	batch_reply_to_all();
}
