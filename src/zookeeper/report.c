#include "postgres.h"

#include "base/shared.h"
#include "base/sleeper.h"
#include "miscadmin.h"
#include "storage/dsm.h"
#include "storage/shmem.h"
#include "storage/spin.h"
#include "store/keylock.h"
#include "tree/path.h"
#include "worker/process.h"
#include "zookeeper/greeting.h"
#include "zookeeper/report.h"
#include "zookeeper/watches.h"
#include "zookeeper/zookeeper.h"

#define REPORT_WAIT_MS 5000

/* A path that was cut to fit is still too long to match. */
typedef struct Question
{
	bool  counts;					/* an entry for each session, not for each watch */
	int64 session;					/* 0 for all */
	char  path[PATH_MAX_BYTES + 2]; /* empty for all */
} Question;

typedef struct Desk
{
	slock_t	   mutex; /* guards the rest */
	Question   question;
	Latch	  *asker;
	uint64	   asked;	 /* how many times */
	uint64	   answered; /* what asked was when the report was made */
	dsm_handle report;
} Desk;

/* A report is a series of these, aligned, of which the last has no session. */
typedef struct Entry
{
	int64 session;
	int64 watches; /* their number if counts were asked for, else their kinds */
	char  path[FLEXIBLE_ARRAY_MEMBER];
} Entry;

#define entry_size(text) MAXALIGN(offsetof(Entry, path) + strlen(text) + 1)

/* With start NULL, it is only being measured. */
typedef struct Draft
{
	char  *start;
	size_t size;
} Draft;

static Desk		   *desk;
static dsm_segment *latest;

static Size
desk_size(void)
{
	return sizeof(Desk);
}

static void
desk_attach(const char *name)
{
	bool found;

	desk = ShmemInitStruct(name, desk_size(), &found);
	if (found)
		return;
	*desk = (Desk){0};
	SpinLockInit(&desk->mutex);
}

void
report_init(void)
{
	static const SharedArea area = {"pg_coord watch reports", desk_size, desk_attach};

	shared_register(&area);
}

static void
add_entry(Draft *draft, int64 session, int64 watches, const char *path)
{
	if (draft->start != NULL)
	{
		Entry *entry = (Entry *) (draft->start + draft->size);

		entry->session = session;
		entry->watches = watches;
		memcpy(entry->path, path, strlen(path) + 1);
	}
	draft->size += entry_size(path);
}

static void
add_watch(Draft *draft, const WireWatch *watch)
{
	if (watch != NULL && watch->connection->phase != PHASE_CLOSED)
		add_entry(draft, watch->connection->session, watch->kinds, watch_link_path(&watch->link));
}

static void
add_connection(Draft *draft, const Question *question, Connection *connection)
{
	dlist_iter iter;

	if (connection == NULL || connection->phase == PHASE_CLOSED || connection->watch_count == 0)
		return;
	if (question->counts)
		add_entry(draft, connection->session, connection->watch_count, "");
	else if (question->path[0] != '\0')
	{
		add_watch(draft, watches_find(connection, question->path, false));
		add_watch(draft, watches_find(connection, question->path, true));
	}
	else
		dlist_foreach (iter, &connection->watches)
			add_watch(draft, dlist_container(WireWatch, sibling, iter.cur));
}

static void
add_watchers(Draft *draft, dlist_head *watchers)
{
	dlist_iter iter;

	if (watchers != NULL)
		dlist_foreach (iter, watchers)
			add_watch(draft, dlist_container(WireWatch, link.node, iter.cur));
}

/* Returns the report's size. With start NULL, it only measures. */
static size_t
write_report(const Question *question, char *start)
{
	Draft	   draft = {start};
	dlist_iter iter;

	if (question->session != 0)
		add_connection(&draft, question, greeting_connection_of(question->session));
	else if (question->path[0] != '\0')
	{
		add_watchers(&draft, watches_at(question->path, false));
		add_watchers(&draft, watches_at(question->path, true));
	}
	else
		dlist_foreach (iter, &all_connections)
			add_connection(&draft, question, dlist_container(Connection, all_link, iter.cur));
	add_entry(&draft, 0, 0, "");
	return draft.size;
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
make_report(const Question *question)
{
	MemoryContext outer = CurrentMemoryContext;

	report_discard();
	PG_TRY();
	{
		latest = dsm_create(write_report(question, NULL), 0);
		write_report(question, dsm_segment_address(latest));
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
	Question question;
	uint64	 asked;
	Latch	*asker;

	/* Needs no lock: an asker sets our latch afterwards, and only we change "answered". */
	if (desk->asked == desk->answered)
		return;
	SpinLockAcquire(&desk->mutex);
	question = desk->question;
	asked = desk->asked;
	asker = desk->asker;
	SpinLockRelease(&desk->mutex);

	make_report(&question);
	SpinLockAcquire(&desk->mutex);
	desk->report = latest ? dsm_segment_handle(latest) : DSM_HANDLE_INVALID;
	desk->answered = asked;
	SpinLockRelease(&desk->mutex);
	SetLatch(asker);
}

/* NULL if the listener has discarded it already, is gone, or did not answer in time. */
static dsm_segment *
ask_for_report(const Question *question, Latch *listener, Moment give_up)
{
	dsm_handle report = DSM_HANDLE_INVALID;

	SpinLockAcquire(&desk->mutex);
	desk->question = *question;
	desk->asker = MyLatch;
	desk->asked++;
	SpinLockRelease(&desk->mutex);
	SetLatch(listener);

	while (report == DSM_HANDLE_INVALID && wire_shared->listener == listener &&
		   clock_now() < give_up)
	{
		sleeper_doze();
		SpinLockAcquire(&desk->mutex);
		if (desk->answered == desk->asked)
			report = desk->report;
		SpinLockRelease(&desk->mutex);
	}
	return report == DSM_HANDLE_INVALID ? NULL : dsm_attach(report);
}

static dsm_segment *
obtain_report(const Question *question)
{
	Moment		 give_up = clock_after_ms(REPORT_WAIT_MS);
	LOCKTAG		 turn = keylock_tag(KEY_REPORT, "", 0);
	dsm_segment *report = NULL;
	Latch		*listener;

	if (wire_shared->listener == NULL || wire_shared->database != MyDatabaseId)
		return NULL;
	LockAcquire(&turn, ExclusiveLock, false, false);
	while (report == NULL && (listener = wire_shared->listener) != NULL)
	{
		if (clock_now() >= give_up)
		{
			ereport(
				WARNING,
				errmsg(
					"the watches of ZooKeeper clients are left out, because the pg_coord listener does not answer"));
			break;
		}
		report = ask_for_report(question, listener, give_up);
	}
	LockRelease(&turn, ExclusiveLock, false);
	return report;
}

static const Entry *
next_entry(const Entry *entry)
{
	return (const Entry *) ((const char *) entry + entry_size(entry->path));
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
report_visit_watches(int64 session, const char *path, WatchReader visit, void *argument)
{
	Question	 question = {.session = session};
	dsm_segment *report;

	strlcpy(question.path, path, sizeof(question.path));
	if ((report = obtain_report(&question)) == NULL)
		return;
	for (const Entry *entry = dsm_segment_address(report); entry->session != 0;
		 entry = next_entry(entry))
		for (WatchKind kind = 0; kind < WATCH_KINDS; kind++)
			if (entry->watches & KIND_BIT(kind))
			{
				Watch watch = describe(entry, kind);

				visit(&watch, argument);
			}
	dsm_detach(report);
}

void
report_visit_counts(int64 session, CountReader visit, void *argument)
{
	dsm_segment *report = obtain_report(&(Question){.counts = true, .session = session});

	if (report == NULL)
		return;
	for (const Entry *entry = dsm_segment_address(report); entry->session != 0;
		 entry = next_entry(entry))
		visit(entry->session, entry->watches, argument);
	dsm_detach(report);
}
