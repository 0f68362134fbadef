/* Finding one row: by its primary key, in the cheapest way that works, or by its id. */
#include "postgres.h"

#include "access/tableam.h"
#include "miscadmin.h"
#include "store/internal.h"
#include "utils/snapmgr.h"

Finding
lookup_row(const RowKey *key, Snapshot snapshot, TupleTableSlot *slot)
{
	Finding finding = shortcut_find(key, snapshot, slot);
	RowId	indexed;

	CHECK_FOR_INTERRUPTS();
	key->table->looked_up = true;
	if (finding != ROW_UNKNOWN)
		return finding;
	if (hint_find(key, snapshot, slot))
		return ROW_FOUND;
	if (!scan_for_key(key, snapshot ? snapshot : GetLatestSnapshot(), slot, &indexed))
		return ROW_MISSING;
	hint_leave(key, &indexed);
	return ROW_FOUND;
}

bool
store_get(const StoreTable *layout, void *row, Snapshot snapshot)
{
	Table		   *table = table_begin(layout, AccessShareLock);
	RowKey			key = row_key(table, row);
	TupleTableSlot *gathered = snapshot ? NULL : gather_find(&key);
	bool			found = true;

	if (gathered != NULL)
		row_from_slot(table, gathered, row);
	else
	{
		TupleTableSlot *slot = table_slot_create(table->heap, NULL);

		found = lookup_row(&key, snapshot, slot) != ROW_MISSING;
		if (found)
			row_from_slot(table, slot, row);
		ExecDropSingleTupleTableSlot(slot);
	}
	table_end(table);
	return found;
}

bool
store_get_version(const StoreTable *layout, void *row, Snapshot snapshot)
{
	Table		   *table = table_begin(layout, AccessShareLock);
	TupleTableSlot *slot = table_slot_create(table->heap, NULL);
	RowId			id = *(const RowId *) row;
	bool found = ItemPointerIsValid(&id) && table_has_page(table, ItemPointerGetBlockNumber(&id)) &&
				 table_tuple_fetch_row_version(table->heap, &id, snapshot, slot);

	if (found)
		row_from_slot(table, slot, row);
	ExecDropSingleTupleTableSlot(slot);
	table_end(table);
	return found;
}
