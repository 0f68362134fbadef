#include "postgres.h"

#include "base/sleeper.h"
#include "miscadmin.h"
#include "worker/process.h"
#include "zookeeper/report.h"
#include "zookeeper/watches.h"
#include "zookeeper/zookeeper.h"

#define REPORT_WAIT_MS 5000

/* A report is a series of these, aligned, of which the last has no session. */
typedef struct Entry
{
	int64 session;
	int	  kinds;
	char  path[FLEXIBLE_ARRAY_MEMBER];
} Entry;

#define entry_size(text) MAXALIGN(offsetof(Entry, path) + strlen(text) + 1)

static dsm_segment *latest;

/* Returns the report's size. With report NULL, it only measures. */
static size_t
write_report(char *report)
{
	size_t	   size = 0;
	dlist_iter connections;
	dlist_iter watches;

	dlist_foreach (connections, &all_connections)
		dlist_foreach (watches, &dlist_container(Connection, all_link, connections.cur)->watches)
		{
			const WireWatch *watch = dlist_container(WireWatch, sibling, watches.cur);
			const char		*path = watch_link_path(&watch->link);

			if (report != NULL)
			{
				Entry *entry = (Entry *) (report + size);

				entry->session = watch->connection->session;
				entry->kinds = watch->kinds;
				memcpy(entry->path, path, strlen(path) + 1);
			}
			size += entry_size(path);
		}
	if (report != NULL)
		((Entry *) (report + size))->session = 0;
	return size + sizeof(Entry);
}

void
report_discard(void)
{
	if (latest != NULL)
		dsm_detach(latest);
	latest = NULL;
}

/* If shared memory has run out, that is no reason to drop the clients. */
static void
make_report(void)
{
	MemoryContext outer = CurrentMemoryContext;

	report_discard();
	PG_TRY();
	{
		latest = dsm_create(write_report(NULL), 0);
		write_report(dsm_segment_address(latest));
	}
	PG_CATCH();
	{
		process_recover(0);
		MemoryContextSwitchTo(outer);
	}
	PG_END_TRY();
}

void
report_if_asked(void)
{
	uint64 asked;

	SpinLockAcquire(&wire_shared->mutex);
	asked = wire_shared->reports_asked;
	SpinLockRelease(&wire_shared->mutex);
	if (asked == wire_shared->reports_answered)
		return;

	make_report();
	SpinLockAcquire(&wire_shared->mutex);
	wire_shared->report = latest ? dsm_segment_handle(latest) : DSM_HANDLE_INVALID;
	wire_shared->reports_answered = asked;
	SpinLockRelease(&wire_shared->mutex);
}

/* NULL if the listener has discarded it already, is gone, or did not answer in time. */
static dsm_segment *
ask_for_report(Latch *listener, Moment give_up)
{
	uint64	   ticket;
	dsm_handle report = DSM_HANDLE_INVALID;

	SpinLockAcquire(&wire_shared->mutex);
	ticket = ++wire_shared->reports_asked;
	SpinLockRelease(&wire_shared->mutex);
	SetLatch(listener);

	while (report == DSM_HANDLE_INVALID && wire_shared->listener == listener &&
		   clock_now() < give_up)
	{
		sleeper_doze();
		SpinLockAcquire(&wire_shared->mutex);
		if (wire_shared->reports_answered >= ticket)
			report = wire_shared->report;
		SpinLockRelease(&wire_shared->mutex);
	}
	return report == DSM_HANDLE_INVALID ? NULL : dsm_attach(report);
}

static dsm_segment *
obtain_report(void)
{
	Moment		 give_up = clock_after_ms(REPORT_WAIT_MS);
	dsm_segment *report = NULL;
	Latch		*listener;

	while (report == NULL && (listener = wire_shared->listener) != NULL &&
		   wire_shared->database == MyDatabaseId)
	{
		if (clock_now() >= give_up)
		{
			ereport(
				WARNING,
				errmsg(
					"the watches of ZooKeeper clients are left out, because the pg_coord listener does not answer"));
			break;
		}
		report = ask_for_report(listener, give_up);
	}
	return report;
}

static Watch
describe(const Entry *entry, WatchKind kind)
{
	Watch watch = {.session = entry->session,
				   .recursive = kind == WATCH_RECURSIVE,
				   .once = !(KIND_BIT(kind) & KINDS_LASTING),
				   .path = entry->path};

	for (RecordKind change = 0; change <= RECORD_CHILDREN; change++)
		if (watches_fired_by(change) & KIND_BIT(kind))
			watch.events |= EVENT_BIT(change);
	watch.events &= EVENTS_POSSIBLE(watch.recursive);
	return watch;
}

void
report_visit_watches(void (*visit)(const Watch *, void *), void *argument)
{
	dsm_segment *report = obtain_report();

	if (report == NULL)
		return;
	for (const Entry *entry = dsm_segment_address(report); entry->session != 0;)
	{
		for (WatchKind kind = 0; kind < WATCH_KINDS; kind++)
			if (entry->kinds & KIND_BIT(kind))
			{
				Watch watch = describe(entry, kind);

				visit(&watch, argument);
			}
		entry = (const Entry *) ((const char *) entry + entry_size(entry->path));
	}
	dsm_detach(report);
}
