/*
 * The state of a subtree at one position, from which a reader can follow the log without a gap or
 * a repeat.
 *
 * A snapshot holds everything up to the horizon read before it, and perhaps some later commits. If
 * none of those touches the subtree, the horizon is the position. Otherwise the position is the
 * newest in the snapshot: we wait for the commits below it, which are already under way, and lay
 * the log's last word on each node over what the snapshot shows.
 */
#include "postgres.h"

#include "base/sleeper.h"
#include "common/hashfn.h"
#include "log/changelog.h"
#include "miscadmin.h"
#include "tree/tree.h"
#include "utils/snapmgr.h"
#include "watch/follow.h"
#include "watch/index.h"

typedef struct LastWord
{
	const char *path;
	Record	   *change; /* NULL once it is emitted */
	char		status;
} LastWord;

#define SH_PREFIX last_words
#define SH_ELEMENT_TYPE LastWord
#define SH_KEY_TYPE const char *
#define SH_KEY path
#define SH_HASH_KEY(table, key) hash_bytes((const unsigned char *) (key), (int) strlen(key))
#define SH_EQUAL(table, a, b) (strcmp(a, b) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct Load
{
	Follower		*follower;
	last_words_hash *late;
	List			*late_paths; /* in the order of their first change, so parents come first */
	int64			 newest;	 /* the highest position that touches the subtree, or the horizon */
	bool			 unlogged;	 /* the log does not have the last word on every node */
} Load;

/* The rows stay in memory, since the records point into them. */
static void
gather_late_changes(Load *load, int64 after, int64 through, Snapshot snapshot)
{
	StoreScan *scan = changelog_scan(after, through, snapshot);
	LogRow	   row;

	while (store_scan_next(scan, &row))
	{
		Records records = changelog_records(&row);
		Record	record;

		while (changelog_next_record(&records, &record))
		{
			LastWord *word;
			bool	  found;

			load->unlogged |=
				watch_misses(load->follower->path, load->follower->recursive, &record);
			if (record.kind == RECORD_CHILDREN || !follow_covers(load->follower, &record))
				continue;
			word = last_words_insert(load->late, record.text, &found);
			if (!found)
			{
				word->change = palloc(sizeof(Record));
				load->late_paths = lappend(load->late_paths, unconstify(char *, record.text));
			}
			*word->change = record;
			load->newest = row.position;
		}
	}
	store_scan_end(scan);
}

static void
await_horizon(int64 position)
{
	sleeper_listen(sleeper_key(SLEEP_ON_LOG, NULL, 0));
	while (changelog_horizon() < position)
		sleeper_wait_for_client(MOMENT_NEVER);
	sleeper_stop();
}

static void
emit_last_word(Load *load, LastWord *word)
{
	if (word->change != NULL && word->change->kind != RECORD_DELETED)
	{
		word->change->kind = RECORD_CREATED;
		follow_emit(load->follower, load->newest, word->change);
	}
	word->change = NULL;
}

static bool
emit_node(const TreeNode *node, void *argument)
{
	Load	 *load = argument;
	LastWord *word = last_words_lookup(load->late, node->path);

	/* Where they agree, the node has the whole value and the log may not. */
	if (word == NULL || word->change->number == node->modified_rev)
	{
		Record record = tree_record(RECORD_CREATED, node, SIZE_MAX);

		follow_emit(load->follower, load->newest, &record);
		if (word != NULL)
			word->change = NULL;
	}
	else
		emit_last_word(load, word);
	return load->follower->recursive;
}

/* Returns false, having emitted nothing, if it met a large import among the late commits. */
static bool
try_load(Follower *follower)
{
	int64	  horizon = changelog_horizon();
	Caller	  reader = {.snapshot = store_snapshot()};
	Load	  load = {follower, last_words_create(CurrentMemoryContext, 16, NULL), NIL, horizon};
	ListCell *cell;

	gather_late_changes(&load, horizon, PG_INT64_MAX, reader.snapshot);
	if (load.newest > horizon)
	{
		await_horizon(load.newest);
		gather_late_changes(&load, horizon, load.newest, NULL);
		if (load.unlogged)
		{
			UnregisterSnapshot(reader.snapshot);
			return false;
		}
	}

	tree_subtree(&reader, follower->path, emit_node, &load);
	foreach (cell, load.late_paths)
		emit_last_word(&load, last_words_lookup(load.late, lfirst(cell)));
	UnregisterSnapshot(reader.snapshot);
	follower->position = load.newest;
	return true;
}

void
follow_load(Follower *follower)
{
	while (!try_load(follower))
		CHECK_FOR_INTERRUPTS();
}
