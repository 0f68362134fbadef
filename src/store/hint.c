/*
 * Where the index last led for a key, so that the next lookup can skip the index.
 *
 * Hints are in shared memory, one to a slot, and are read and written without a lock. None is
 * trusted: a row counts only if it is visible and has the key, and the index decides otherwise. So
 * nothing needs to clear them, and any bytes will do at the start. A hint leads to the head of a
 * HOT chain, and lasts through updates by any process.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "base/shared.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/bufmgr.h"
#include "storage/shmem.h"
#include "store/internal.h"
#include "utils/snapmgr.h"

/* About one for each row that the buffers can hold, and 16 MB at most. */
#define HINTS_PER_BUFFER 16
#define MAX_HINTS (2 * 1024 * 1024)

typedef struct Hint
{
	RowId  row;
	uint16 tag; /* more of the hash, so that another key rarely costs a page */
} Hint;

static volatile Hint *hints;
static uint32		  mask;

static uint32
hint_count(void)
{
	return pg_prevpower2_32(Min((uint64) NBuffers * HINTS_PER_BUFFER, MAX_HINTS));
}

static Size
hints_size(void)
{
	return hint_count() * sizeof(Hint);
}

static void
hints_attach(const char *name)
{
	bool found;

	hints = ShmemInitStruct(name, hints_size(), &found);
	mask = hint_count() - 1;
}

void
store_hints_init(void)
{
	static const SharedArea area = {"pg_coord row hints", hints_size, hints_attach};

	shared_register(&area);
}

static uint16
tag_of(const RowKey *key)
{
	return (uint16) (key->hash >> 48);
}

/* Follows a HOT chain on a pinned page. Says whether the page has room to update what it finds. */
static bool
search_chain(Relation heap, Buffer page, RowId row, Snapshot snapshot, HeapTuple found, bool *roomy)
{
	bool visible;

	LockBuffer(page, BUFFER_LOCK_SHARE);
	visible = heap_hot_search_buffer(&row, heap, page, snapshot, found, NULL, true);
	*roomy = !visible || PageGetHeapFreeSpace(BufferGetPage(page)) >= 2 * (Size) found->t_len;
	LockBuffer(page, BUFFER_LOCK_UNLOCK);
	return visible;
}

/*
 * An index scan prunes a page as soon as it is past its fillfactor, which is after every update.
 * Waiting until the room is needed has one pruning pay for several.
 */
static bool
fetch(Relation heap, RowId row, Snapshot snapshot, TupleTableSlot *slot)
{
	HeapTuple found = &((BufferHeapTupleTableSlot *) slot)->base.tupdata;
	Buffer	  page;
	bool	  visible;
	bool	  roomy;

	ExecClearTuple(slot);
	page = ReadBuffer(heap, ItemPointerGetBlockNumber(&row));
	visible = search_chain(heap, page, row, snapshot, found, &roomy);
	if (!roomy)
	{
		heap_page_prune_opt(heap, page);
		visible = search_chain(heap, page, row, snapshot, found, &roomy);
	}
	if (visible)
		ExecStorePinnedBufferHeapTuple(found, slot, page);
	else
		ReleaseBuffer(page);
	return visible;
}

bool
hint_find(const RowKey *key, Snapshot snapshot, TupleTableSlot *slot)
{
	Hint hint = hints[key->hash & mask];

	/* What SnapshotSelf sees is the latest at that moment, and it costs nothing to take. */
	return hint.tag == tag_of(key) && ItemPointerIsValid(&hint.row) &&
		   table_has_page(key->table, ItemPointerGetBlockNumber(&hint.row)) &&
		   fetch(key->table->heap, hint.row, snapshot ? snapshot : SnapshotSelf, slot) &&
		   row_key_matches(key, slot);
}

void
hint_leave(const RowKey *key, const RowId *indexed)
{
	/* The rows of the change log would only push out others. */
	if (key->table->looked_up)
		hints[key->hash & mask] = (Hint){*indexed, tag_of(key)};
}
