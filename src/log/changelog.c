/* Collecting a transaction's records, and committing them at a position. */
#include "postgres.h"

#include "access/xact.h"
#include "base/counter.h"
#include "base/database.h"
#include "base/settings.h"
#include "base/shared.h"
#include "base/sleeper.h"
#include "base/xact.h"
#include "compat.h"
#include "log/changelog.h"
#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

/* A dump holds the newest row in hexadecimal, and no value can be larger than 1 GB. */
#define TRANSACTION_MAX_MB 500

/* What a row takes in the table and its index, besides its records. */
#define ROW_OVERHEAD_BYTES 80

/* The log is trimmed each time it has grown by this part of coord.change_log_size. */
#define TRIM_STEPS 16

/* How long the worker may leave rows that nobody seems to be waiting for. */
#define LAZY_DISPATCH_MS 50

/* One for each process, guarded by the mutex of its database. */
typedef struct InFlight
{
	dlist_node node;
	int64	   position; /* 0 while it is not in the list */
	Moment	   since;
} InFlight;

static const size_t log_columns[] = {offsetof(LogRow, position), offsetof(LogRow, logged_at),
									 offsetof(LogRow, bytes_logged), offsetof(LogRow, horizon),
									 offsetof(LogRow, records)};

const StoreTable log_table = STORE_TABLE("log", log_columns);

static InFlight	  *flights;
static LogInterest is_awaited;

static StringInfoData	pending; /* a bytea; data is NULL while the transaction needs no row */
static SubTransactionId pending_subtransaction; /* the latest to have noted where it began */
static int64			own_position;

static Size
flights_size(void)
{
	return mul_size(MaxBackends, sizeof(InFlight));
}

static void
flights_attach(const char *name)
{
	bool found;

	flights = ShmemInitStruct(name, flights_size(), &found);
	if (!found)
		memset(flights, 0, flights_size());
}

void
changelog_init(LogInterest interest)
{
	static const SharedArea area = {"pg_coord positions", flights_size, flights_attach};

	shared_register(&area);
	is_awaited = interest;
}

/* With the mutex held, and something in flight. */
static int64
below_flights(void)
{
	return dlist_head_element(InFlight, node, &my_database->in_flight)->position - 1;
}

static void
take_off(LogRow *row, int64 size)
{
	InFlight *flight = &flights[compat_proc_number(MyProc)];

	flight->since = clock_now();
	counter_next();
	SpinLockAcquire(&my_database->mutex);
	row->position = flight->position = my_database->last_drawn = counter_step();
	row->bytes_logged = my_database->bytes_logged += size;
	row->horizon = dlist_is_empty(&my_database->in_flight) ? row->position : below_flights();
	dlist_push_tail(&my_database->in_flight, &flight->node);
	SpinLockRelease(&my_database->mutex);
}

static void
write_row(Datum unused)
{
	int64  size = pending.len + ROW_OVERHEAD_BYTES;
	int64  trim_step = (int64) setting_change_log_size_kb * 1024 / TRIM_STEPS;
	LogRow row = {.logged_at = GetCurrentTimestamp(), .records = (bytea *) pending.data};

	/* The transaction went on to drop the extension. */
	if (!OidIsValid(store_installation()))
		return;

	SET_VARSIZE(row.records, pending.len);
	PushActiveSnapshot(GetLatestSnapshot());
	take_off(&row, size);
	store_insert(&log_table, &row);
	PopActiveSnapshot();

	if (row.bytes_logged % trim_step < size)
		duty_request_at_commit(DUTY_TRIM, MOMENT_AT_ONCE);
}

/* An abort moves the horizon too, past the commits that were waiting behind it. */
static void
land(bool committed)
{
	InFlight *flight = &flights[compat_proc_number(MyProc)];
	bool	  awaited =
		committed && is_awaited((Records){pending.data + VARHDRSZ, pending.data + pending.len});

	pending.data = NULL;
	if (flight->position == 0)
		return;
	if (committed)
		own_position = flight->position;

	SpinLockAcquire(&my_database->mutex);
	dlist_delete(&flight->node);
	if (committed)
		my_database->last_committed = Max(my_database->last_committed, flight->position);
	if (awaited)
		my_database->last_awaited = Max(my_database->last_awaited, flight->position);
	awaited = my_database->last_awaited > my_database->dispatched;
	flight->position = 0;
	SpinLockRelease(&my_database->mutex);

	sleeper_wake(sleeper_key(SLEEP_ON_LOG, NULL, 0));
	duty_request(DUTY_DISPATCH,
				 awaited ? my_database->dispatch_rests_until : clock_after_ms(LAZY_DISPATCH_MS));
}

static void
land_committed(Datum unused)
{
	land(true);
}

static void
land_aborted(Datum unused)
{
	land(false);
}

static void
truncate_pending(Datum length)
{
	pending.len = DatumGetInt32(length);
}

void
changelog_mark(void)
{
	static const XactAction transaction = {write_row, land_committed, land_aborted};
	static const XactAction subtransaction = {.on_abort = truncate_pending};

	if (pending.data == NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(TopTransactionContext);

		xact_defer(&transaction, 0);
		initStringInfo(&pending);
		appendStringInfoSpaces(&pending, VARHDRSZ);
		MemoryContextSwitchTo(outer);
	}
	else if (pending_subtransaction != GetCurrentSubTransactionId())
		xact_defer(&subtransaction, Int32GetDatum(pending.len));
	pending_subtransaction = GetCurrentSubTransactionId();
}

void
changelog_append(const Record *record)
{
	changelog_mark();
	if (pending.len >= TRANSACTION_MAX_MB * 1024 * 1024)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the changes of one transaction take more than %d MB of the change log",
					   TRANSACTION_MAX_MB),
				errhint("Split the work into several transactions."));
	record_encode(&pending, record);
}

size_t
changelog_pending_length(void)
{
	return pending.data ? pending.len - VARHDRSZ : 0;
}

int64
changelog_own_position(void)
{
	return own_position;
}

/* Never above a stored position, so that the counter starts above it after a crash. */
int64
changelog_horizon(void)
{
	int64 horizon;

	SpinLockAcquire(&my_database->mutex);
	horizon = my_database->last_committed;
	if (!dlist_is_empty(&my_database->in_flight))
		horizon = Min(horizon, below_flights());
	SpinLockRelease(&my_database->mutex);
	return horizon;
}

Moment
changelog_committing_since(void)
{
	Moment since = MOMENT_NEVER;

	SpinLockAcquire(&my_database->mutex);
	if (!dlist_is_empty(&my_database->in_flight))
		since = dlist_head_element(InFlight, node, &my_database->in_flight)->since;
	SpinLockRelease(&my_database->mutex);
	return since;
}

int64
changelog_last_drawn(void)
{
	int64 last_drawn;

	SpinLockAcquire(&my_database->mutex);
	last_drawn = my_database->last_drawn;
	SpinLockRelease(&my_database->mutex);
	return last_drawn;
}
