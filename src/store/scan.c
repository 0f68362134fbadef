/* Reading rows through an index. */
#include "postgres.h"

#include "access/relscan.h"
#include "access/visibilitymap.h"
#include "compat.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "store/internal.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

/* More than our indexes need. One that finds no room is looked up each time. */
#define KNOWN_COMPARISONS 32

typedef struct Comparison
{
	Oid			   family;
	Oid			   type;
	StrategyNumber strategy;
	FmgrInfo	   function;
} Comparison;

Snapshot
store_snapshot(void)
{
	gather_flush();
	return RegisterSnapshot(GetLatestSnapshot());
}

/* Our keys are of built-in types, whose operators never change. */
static FmgrInfo *
comparison(Oid family, Oid type, StrategyNumber strategy)
{
	static Comparison known[KNOWN_COMPARISONS];
	static int		  count = 0;

	Comparison *entry = known;

	for (; entry < known + count; entry++)
		if (entry->type == type && entry->strategy == strategy && entry->family == family)
			return &entry->function;
	*entry = (Comparison){family, type, strategy};
	fmgr_info_cxt(get_opcode(get_opfamily_member(family, type, type, (int16) strategy)),
				  &entry->function, TopMemoryContext);
	count = Min(count + 1, KNOWN_COMPARISONS - 1);
	return &entry->function;
}

static Datum
key_value(const Table *table, Relation index, int position, const void *example, bool *isnull)
{
	return row_column(table, example, index->rd_index->indkey.values[position] - 1, isnull);
}

static void
make_key(ScanKey key, const Table *table, Relation index, int position, StrategyNumber strategy,
		 const void *example)
{
	bool  isnull;
	Datum value = key_value(table, index, position, example, &isnull);

	/* Nothing compares with NULL, so in a key 0 is the number. */
	isnull = isnull && !TupleDescAttr(RelationGetDescr(index), position)->attbyval;
	ScanKeyEntryInitializeWithInfo(
		key, isnull ? SK_ISNULL : 0, (AttrNumber) (position + 1), strategy, InvalidOid,
		index->rd_indcollation[position],
		comparison(index->rd_opfamily[position], index->rd_opcintype[position], strategy), value);
}

static void
add_key(StoreScan *scan, int position, StrategyNumber strategy, const void *example)
{
	make_key(&scan->keys[scan->nkeys++], scan->table, scan->index, position, strategy, example);
}

static Relation
open_index(const Table *table, const char *name)
{
	return index_open(catalog_relation(name ? name : table->layout->primary_key), AccessShareLock);
}

StoreScan *
store_scan(const StoreTable *layout, const char *index_name, const void *example, int nequal,
		   Snapshot snapshot)
{
	Table	  *table = table_begin(layout, AccessShareLock);
	Relation   index = open_index(table, index_name);
	int		   max_keys = IndexRelationGetNumberOfKeyAttributes(index) + 1;
	StoreScan *scan = palloc(offsetof(StoreScan, keys) + max_keys * sizeof(ScanKeyData));

	scan->table = table;
	scan->index = index;
	if (snapshot == NULL)
		scan->snapshot = store_snapshot();
	else
		scan->snapshot = IsMVCCSnapshot(snapshot) ? RegisterSnapshot(snapshot) : snapshot;
	scan->context = CurrentMemoryContext;
	scan->slot = table_slot_create(table->heap, NULL);
	scan->update = NULL;
	scan->cursor = NULL;
	scan->direction = ForwardScanDirection;
	scan->keys_only = false;
	scan->visibility = InvalidBuffer;
	for (scan->nequal = scan->nkeys = 0; scan->nequal < nequal; scan->nequal++)
		add_key(scan, scan->nequal, BTEqualStrategyNumber, example);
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
		key_value(scan->table, scan->index, scan->nequal, example, &isnull);
	if (scan->cursor != NULL)
		index_rescan(scan->cursor, scan->keys, scan->nkeys, NULL, 0);
}

void
store_scan_backward(StoreScan *scan)
{
	scan->direction = BackwardScanDirection;
}

void
store_scan_keys_only(StoreScan *scan)
{
	scan->keys_only = true;
}

/* As in an index-only scan, the table is read only where VACUUM has not vouched for the page. */
static bool
next_visible_entry(StoreScan *scan)
{
	ItemPointer id;

	while ((id = index_getnext_tid(scan->cursor, scan->direction)) != NULL)
	{
		if (VM_ALL_VISIBLE(scan->table->heap, ItemPointerGetBlockNumber(id), &scan->visibility) ||
			index_fetch_heap(scan->cursor, scan->slot))
			return true;
		CHECK_FOR_INTERRUPTS();
	}
	return false;
}

static void
row_from_entry(const StoreScan *scan, void *row)
{
	Datum values[INDEX_MAX_KEYS];
	bool  nulls[INDEX_MAX_KEYS];

	index_deform_tuple(scan->cursor->xs_itup, scan->cursor->xs_itupdesc, values, nulls);
	for (int i = 0; i < scan->index->rd_index->indnatts; i++)
		row_set_column(scan->table, row, scan->index->rd_index->indkey.values[i] - 1, values[i],
					   nulls[i]);
}

bool
scan_advance(StoreScan *scan)
{
	MemoryContext outer = MemoryContextSwitchTo(scan->context);
	bool		  found;

	CHECK_FOR_INTERRUPTS();
	if (scan->cursor == NULL)
	{
		scan->cursor =
			compat_index_beginscan(scan->table->heap, scan->index, scan->snapshot, scan->nkeys);
		scan->cursor->xs_want_itup = scan->keys_only;
		index_rescan(scan->cursor, scan->keys, scan->nkeys, NULL, 0);
	}
	found = scan->keys_only ? next_visible_entry(scan)
							: index_getnext_slot(scan->cursor, scan->direction, scan->slot);
	MemoryContextSwitchTo(outer);
	return found;
}

bool
store_scan_next(StoreScan *scan, void *row)
{
	if (!scan_advance(scan))
		return false;
	if (scan->keys_only)
		row_from_entry(scan, row);
	else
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
	if (BufferIsValid(scan->visibility))
		ReleaseBuffer(scan->visibility);
	if (IsMVCCSnapshot(scan->snapshot))
		UnregisterSnapshot(scan->snapshot);
	index_close(scan->index, NoLock);
	table_end(scan->table);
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

	while (scan_advance(scan))
		count++;
	store_scan_end(scan);
	return count;
}

List *
store_scan_all(StoreScan *scan, size_t size)
{
	List *rows = NIL;

	while (scan_advance(scan))
	{
		rows = lappend(rows, palloc0(size));
		row_from_slot(scan->table, scan->slot, llast(rows));
	}
	store_scan_end(scan);
	return rows;
}

bool
scan_for_key(const RowKey *key, Snapshot snapshot, TupleTableSlot *slot, RowId *indexed)
{
	Snapshot	  registered = RegisterSnapshot(snapshot);
	const Table	 *table = key->table;
	Relation	  index = open_index(table, NULL);
	IndexScanDesc cursor = compat_index_beginscan(table->heap, index, registered, table->nkeys);
	ScanKeyData	  keys[MAX_KEY_COLUMNS];
	bool		  found = false;

	for (int i = 0; i < table->nkeys; i++)
		make_key(&keys[i], table, index, i, BTEqualStrategyNumber, key->row);
	index_rescan(cursor, keys, table->nkeys, NULL, 0);
	while (!found && index_getnext_tid(cursor, ForwardScanDirection) != NULL)
	{
		*indexed = cursor->xs_heaptid;
		found = index_fetch_heap(cursor, slot);
	}
	index_endscan(cursor);
	index_close(index, NoLock);
	UnregisterSnapshot(registered);
	return found;
}
