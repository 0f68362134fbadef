/*
 * Keeping a row that is updated again and again in memory, to write only its last state.
 *
 * A row is taken in at its second update, and stays until the gathering ends: callers may hold
 * copies whose RowId a flush has outdated, and only the one here is current. Rows that find no room
 * are written as usual.
 */
#include "postgres.h"

#include "base/xact.h"
#include "executor/tuptable.h"
#include "store/internal.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#define MAX_GATHERED 32

typedef struct Gathered
{
	Table		   *table;
	uint64			hash;
	RowId			written; /* its newest version in the table */
	bool			dirty;
	TupleTableSlot *slot;
} Gathered;

static Gathered		 gathered[MAX_GATHERED];
static int			 count;
static int			 depth; /* 0 unless gathering */
static MemoryContext context;

static void
discard(Datum unused)
{
	count = depth = 0;
}

void
store_begin_gathering(void)
{
	static const XactAction gathering = {.on_abort = discard};

	if (depth == 0)
	{
		xact_defer(&gathering, 0);
		context = CurTransactionContext;
	}
	depth++;
}

static Gathered *
find(const RowKey *key)
{
	for (Gathered *row = gathered; row < gathered + count; row++)
		if (row->hash == key->hash && row->table == key->table && row_key_matches(key, row->slot))
			return row;
	return NULL;
}

TupleTableSlot *
gather_find(const RowKey *key)
{
	Gathered *row = find(key);

	if (row == NULL || !row->dirty)
		return NULL;
	row->slot->tts_tid = row->written;
	return row->slot;
}

static Gathered *
take_in(const RowKey *key)
{
	MemoryContext	outer = MemoryContextSwitchTo(context);
	TupleTableSlot *slot = row_new_slot(key->table);

	MemoryContextSwitchTo(outer);
	gathered[count] = (Gathered){key->table, key->hash, *(const RowId *) key->row, false, slot};
	return &gathered[count++];
}

bool
gather_update(const RowKey *key)
{
	Gathered *row = find(key);

	if (row == NULL && depth > 0 && count < MAX_GATHERED && shortcut_exists(key))
		row = take_in(key);
	if (row == NULL)
		return false;
	row_to_slot(key->table, key->row, row->slot);
	ExecMaterializeSlot(row->slot);
	row->dirty = true;
	return true;
}

void
gather_forget(const RowKey *key, RowId *id)
{
	Gathered *row = find(key);

	if (row == NULL)
		return;
	*id = row->written;
	ExecDropSingleTupleTableSlot(row->slot);
	*row = gathered[--count];
}

void
gather_flush(void)
{
	for (Gathered *row = gathered; row < gathered + count; row++)
		if (row->dirty)
		{
			Table *table = table_begin(row->table->layout, RowExclusiveLock);

			write_version(&(RowKey){table, NULL, row->hash}, &row->written, row->slot);
			row->dirty = false;
			table_end(table);
		}
}

void
store_end_gathering(void)
{
	if (--depth > 0)
		return;
	gather_flush();
	while (count > 0)
		ExecDropSingleTupleTableSlot(gathered[--count].slot);
}
