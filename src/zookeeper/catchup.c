#include "postgres.h"

#include "log/changelog.h"
#include "utils/memutils.h"
#include "log/history.h"
#include "zookeeper/catchup.h"
#include "zookeeper/encode.h"
#include "zookeeper/reserved.h"
#include "zookeeper/translate.h"
#include "zookeeper/watches.h"

/* Everyone waits while the log is read, and after a restart everyone reconnects at once. */
#define REPLAY_MAX_BYTES (32 * 1024 * 1024)
#define REPLAY_MAX_MATCHES 1000000

/* A watch that the client says it has. */
typedef struct Claim
{
	WatchLink	link;
	const char *path;
	WatchKind	kind;
	bool		fired;	  /* it fires once, and has */
	bool		readable; /* the node, if there is one */
} Claim;

typedef struct Catchup
{
	Connection *connection;
	int64		since;
	List	   *claims; /* that the nodes did not settle */
	WatchIndex *index;	/* of those */
	int			unfired;
	int			matches; /* of a change with a claim, so far */
	bool		matched; /* by the change in hand */
	bool		has_gap; /* the log left out a change that a claim may cover */
} Catchup;

static void
send_event(const Catchup *catchup, RecordKind kind, const char *path)
{
	if (catchup->connection->phase != PHASE_OPEN)
		return;
	encode_event(connection_output(catchup->connection), translate_event(kind), path);
	connection_charge(catchup->connection);
}

static bool
is_lasting(WatchKind kind)
{
	return (KIND_BIT(kind) & KINDS_LASTING) != 0;
}

static RecordKind
usual_event(WatchKind kind)
{
	return kind == WATCH_CHILDREN ? RECORD_CHILDREN : RECORD_CHANGED;
}

/* Whether the node, or its absence, shows that a watch which fires once has missed something. */
static bool
shows_change(const TreeNode *node, WatchKind kind, int64 since, RecordKind *event)
{
	if (kind == WATCH_EXISTENCE)
	{
		*event = RECORD_CREATED;
		return node != NULL;
	}
	*event = node ? usual_event(kind) : RECORD_DELETED;
	return !node || (kind == WATCH_CHILDREN ? node->children_rev : node->modified_rev) > since;
}

static void
examine(Catchup *catchup, const char *path, WatchKind kind, MemoryContext scratch)
{
	const Caller *caller = &catchup->connection->caller;
	MemoryContext outer = MemoryContextSwitchTo(scratch);
	TreeNode	  node;
	bool		  exists = reserved_find(caller, path, &node);
	bool		  readable = !exists || acl_permits(node.acl, caller, PERMIT_READ);
	RecordKind	  event;
	Claim		 *claim;

	MemoryContextSwitchTo(outer);
	if (!is_lasting(kind) && shows_change(exists ? &node : NULL, kind, catchup->since, &event))
	{
		if (readable)
			send_event(catchup, event, path);
	}
	else
	{
		claim = palloc(sizeof(Claim));
		*claim = (Claim){.path = path, .kind = kind, .readable = readable};
		watch_index_add(catchup->index, &claim->link, path, kind == WATCH_RECURSIVE);
		catchup->claims = lappend(catchup->claims, claim);
		catchup->unfired++;
	}
	MemoryContextReset(scratch);
}

static void
match_claim(WatchLink *link, const Record *change, void *argument)
{
	Catchup *catchup = argument;
	Claim	*claim = dlist_container(Claim, link.node, &link->node);

	catchup->matches++;
	if (!(KIND_BIT(claim->kind) & watches_fired_by(change->kind)))
		return;

	catchup->matched = true;
	if (!is_lasting(claim->kind))
	{
		claim->fired = true;
		catchup->unfired--;
		watch_index_remove(catchup->index, link);
	}
}

static bool
any_claim_misses(const Catchup *catchup, const Record *unlogged)
{
	ListCell *cell;

	foreach (cell, catchup->claims)
	{
		const Claim *claim = lfirst(cell);

		if (!claim->fired && watch_misses(claim->path, claim->kind == WATCH_RECURSIVE, unlogged))
			return true;
	}
	return false;
}

static bool
replay_row(int64 position, Records records, void *argument)
{
	Catchup *catchup = argument;
	Record	 record;

	while (catchup->matches <= REPLAY_MAX_MATCHES && changelog_next_record(&records, &record))
	{
		catchup->matched = false;
		if (record_is_change(&record))
			watch_index_match(catchup->index, &record, match_claim, catchup);
		else if (record.kind == RECORD_UNLOGGED && any_claim_misses(catchup, &record))
			catchup->has_gap = true;
		if (catchup->matched && acl_permits(record.acl, &catchup->connection->caller, PERMIT_READ))
			send_event(catchup, record.kind, record.text);
	}
	return catchup->unfired > 0 && catchup->matches <= REPLAY_MAX_MATCHES;
}

static int64
bytes_logged_since(int64 position, Snapshot snapshot)
{
	LogRow first;
	LogRow newest;

	if (!store_scan_first(changelog_scan(position, PG_INT64_MAX, snapshot), &first) ||
		!changelog_newest(snapshot, &newest))
		return 0;
	return newest.bytes_logged - first.bytes_logged + (int64) store_bytes_length(first.records);
}

/* Returns false if it gave up, or if the log lacks changes. */
static bool
replay(Catchup *catchup)
{
	Snapshot snapshot = catchup->connection->caller.snapshot;

	if (history_check(catchup->since, snapshot) != RESULT_OK ||
		bytes_logged_since(catchup->since, snapshot) > REPLAY_MAX_BYTES)
		return false;
	changelog_visit(catchup->since, PG_INT64_MAX, snapshot, replay_row, catchup);
	return !catchup->has_gap && catchup->matches <= REPLAY_MAX_MATCHES;
}

/* A node that is still missing needs no such warning: whoever reads it again finds nothing new. */
static void
assume_change(const Catchup *catchup, Claim *claim)
{
	if (claim->fired || claim->kind == WATCH_EXISTENCE)
		return;
	if (claim->readable)
		send_event(catchup, usual_event(claim->kind), claim->path);
	claim->fired = !is_lasting(claim->kind);
}

void
catchup_run(Connection *connection, const Request *request)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "catch-up", ALLOCSET_DEFAULT_SIZES);
	Catchup	  catchup = {connection, request->last_zxid};
	bool	  complete;
	ListCell *cell;

	catchup.index = watch_index_create(CurrentMemoryContext);
	for (WatchKind kind = 0; kind < WATCH_KINDS; kind++)
	{
		Items paths = request->watches[kind];
		Bytes bytes;

		while (decode_next_path(&paths, &bytes))
		{
			const char *path = translate_path(bytes, false);

			if (path != NULL)
				examine(&catchup, path, kind, scratch);
		}
	}

	complete = catchup.unfired == 0 || replay(&catchup);
	foreach (cell, catchup.claims)
	{
		Claim *claim = lfirst(cell);

		if (!complete)
			assume_change(&catchup, claim);
		if (!claim->fired)
			watches_arm(connection, claim->path, claim->kind);
	}
}
