/* Reading rows through an index. */
#include "postgres.h"

#include "access/table.h"
#include "compat.h"
#include "miscadmin.h"
#include "store/internal.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

Snapshot
store_snapshot(void)
{
	return RegisterSnapshot(GetLatestSnapshot());
}

static void
add_key(StoreScan *scan, int position, StrategyNumber strategy, const void *example)
{
	Relation index = scan->index;
	Oid		 type = index->rd_opcintype[position];
	Oid		 comparison =
		get_opfamily_member(index->rd_opfamily[position], type, type, (int16) strategy);
	bool  isnull;
	Datum value = row_column(scan->table, RelationGetDescr(scan->heap), example,
							 index->rd_index->indkey.values[position] - 1, &isnull);

	/* Nothing compares with NULL, so in a key 0 is the number. */
	isnull = isnull && !TupleDescAttr(RelationGetDescr(index), position)->attbyval;
	ScanKeyEntryInitialize(&scan->keys[scan->nkeys++], isnull ? SK_ISNULL : 0,
						   (AttrNumber) (position + 1), strategy, InvalidOid,
						   index->rd_indcollation[position], get_opcode(comparison), value);
}

static StoreScan *
begin_scan(const StoreTable *table, const char *index_name, LOCKMODE mode, Snapshot snapshot)
{
	Relation   heap = catalog_open_table(table, mode);
	Relation   index = catalog_open_index(index_name ? index_name : table->primary_key);
	int		   max_keys = IndexRelationGetNumberOfKeyAttributes(index) + 1;
	StoreScan *scan = palloc(offsetof(StoreScan, keys) + max_keys * sizeof(ScanKeyData));

	scan->table = table;
	scan->heap = heap;
	scan->index = index;
	scan->snapshot = snapshot ? RegisterSnapshot(snapshot) : store_snapshot();
	scan->context = CurrentMemoryContext;
	scan->slot = table_slot_create(heap, NULL);
	scan->update = NULL;
	scan->cursor = NULL;
	scan->direction = ForwardScanDirection;
	scan->nequal = scan->nkeys = 0;
	return scan;
}

static void
add_equal_keys(StoreScan *scan, const void *example, int nequal)
{
	for (; scan->nequal < nequal; scan->nequal++)
		add_key(scan, scan->nequal, BTEqualStrategyNumber, example);
}

StoreScan *
store_scan(const StoreTable *table, const char *index, const void *example, int nequal,
		   Snapshot snapshot)
{
	StoreScan *scan = begin_scan(table, index, AccessShareLock, snapshot);

	add_equal_keys(scan, example, nequal);
	return scan;
}

void
store_scan_bound(StoreScan *scan, StrategyNumber strategy, const void *example)
{
	Assert(scan->cursor == NULL && scan->nkeys < scan->nequal + 2);
	add_key(scan, scan->nequal, strategy, example);
}

void
store_scan_skip(StoreScan *scan, const void *example)
{
	bool isnull;

	Assert(scan->nkeys > scan->nequal);
	scan->keys[scan->nkeys - 1].sk_argument =
		row_column(scan->table, RelationGetDescr(scan->heap), example,
				   scan->index->rd_index->indkey.values[scan->nequal] - 1, &isnull);
	if (scan->cursor != NULL)
		index_rescan(scan->cursor, scan->keys, scan->nkeys, NULL, 0);
}

void
store_scan_backward(StoreScan *scan)
{
	scan->direction = BackwardScanDirection;
}

static bool
advance(StoreScan *scan)
{
	MemoryContext outer = MemoryContextSwitchTo(scan->context);
	bool		  found;

	CHECK_FOR_INTERRUPTS();
	if (scan->cursor == NULL)
	{
		scan->cursor = compat_index_beginscan(scan->heap, scan->index, scan->snapshot, scan->nkeys);
		index_rescan(scan->cursor, scan->keys, scan->nkeys, NULL, 0);
	}
	found = index_getnext_slot(scan->cursor, scan->direction, scan->slot);
	MemoryContextSwitchTo(outer);
	return found;
}

bool
store_scan_next(StoreScan *scan, void *row)
{
	if (!advance(scan))
		return false;
	row_from_slot(scan->table, scan->slot, row);
	return true;
}

void
store_scan_end(StoreScan *scan)
{
	ExecDropSingleTupleTableSlot(scan->slot);
	if (scan->update != NULL)
		ExecDropSingleTupleTableSlot(scan->update);
	if (scan->cursor != NULL)
		index_endscan(scan->cursor);
	UnregisterSnapshot(scan->snapshot);
	index_close(scan->index, NoLock);
	table_close(scan->heap, NoLock);
	pfree(scan);
}

bool
store_scan_first(StoreScan *scan, void *row)
{
	bool found = store_scan_next(scan, row);

	store_scan_end(scan);
	return found;
}

int64
store_scan_count(StoreScan *scan)
{
	int64 count = 0;

	while (advance(scan))
		count++;
	store_scan_end(scan);
	return count;
}

List *
store_scan_all(StoreScan *scan, size_t size)
{
	List *rows = NIL;

	while (advance(scan))
	{
		rows = lappend(rows, palloc0(size));
		row_from_slot(scan->table, scan->slot, llast(rows));
	}
	store_scan_end(scan);
	return rows;
}

StoreScan *
scan_primary_key(const StoreTable *table, const void *example, LOCKMODE mode, Snapshot snapshot,
				 Finding *finding)
{
	StoreScan *scan = begin_scan(table, NULL, mode, snapshot);

	add_equal_keys(scan, example, IndexRelationGetNumberOfKeyAttributes(scan->index));
	*finding = shortcut_find(scan, snapshot == NULL);
	if (*finding == ROW_UNKNOWN)
		*finding = advance(scan) ? ROW_FOUND : ROW_MISSING;
	return scan;
}

bool
store_get(const StoreTable *table, void *row, Snapshot snapshot)
{
	Finding	   finding;
	StoreScan *scan = scan_primary_key(table, row, AccessShareLock, snapshot, &finding);

	if (finding != ROW_MISSING)
		row_from_slot(table, scan->slot, row);
	store_scan_end(scan);
	return finding != ROW_MISSING;
}
