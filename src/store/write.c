/* Inserting, updating and deleting rows, with their index entries. */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "base/xact.h"
#include "catalog/pg_am.h"
#include "compat.h"
#include "store/internal.h"
#include "utils/rel.h"

/* The check of a primary key walks all of its old versions, so only a new key gets it. */
typedef enum Novelty
{
	NEW_KEY,
	NEW_ROW, /* in the place of one that this transaction deleted */
	NEW_VERSION
} Novelty;

/* Whether the index is partial. Refuses one that only the executor could maintain. */
static bool
leaves_out_nulls(Relation index)
{
	List *predicate = RelationGetIndexPredicate(index);
	bool  plain = index->rd_rel->relam == BTREE_AM_OID && RelationGetIndexExpressions(index) == NIL;

	if (plain && predicate != NIL)
	{
		const NullTest *test = linitial(predicate);

		plain = list_length(predicate) == 1 && IsA(test, NullTest) &&
				test->nulltesttype == IS_NOT_NULL && IsA(test->arg, Var) &&
				((const Var *) test->arg)->varattno == index->rd_index->indkey.values[0];
	}
	if (!plain)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("pg_coord cannot maintain index \"%s\"", RelationGetRelationName(index)),
				errhint("Drop it. Only b-tree indexes on plain columns can be added."));
	return predicate != NIL;
}

static void
insert_index_entry(Relation heap, Relation index, TupleTableSlot *slot, Novelty novelty)
{
	Form_pg_index definition = index->rd_index;
	Datum		  values[INDEX_MAX_KEYS];
	bool		  nulls[INDEX_MAX_KEYS];

	bool known_key = novelty != NEW_KEY && definition->indisprimary;

	if (leaves_out_nulls(index) && slot_attisnull(slot, definition->indkey.values[0]))
		return;
	for (int i = 0; i < definition->indnatts; i++)
		values[i] = slot_getattr(slot, definition->indkey.values[i], &nulls[i]);

	/* A b-tree makes no use of the last argument, an IndexInfo. */
	index_insert(index, values, nulls, &slot->tts_tid, heap,
				 definition->indisunique && !known_key ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO,
				 known_key && novelty == NEW_VERSION, NULL);
}

static void
insert_index_entries(Relation heap, TupleTableSlot *slot, Novelty novelty)
{
	List	 *indexes = RelationGetIndexList(heap);
	ListCell *cell;

	foreach (cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		if (index->rd_index->indisready)
			insert_index_entry(heap, index, slot, novelty);
		index_close(index, NoLock);
	}
	list_free(indexes);
}

static Relation
begin_write(const StoreTable *table)
{
	xact_note_write();
	return catalog_open_table(table, RowExclusiveLock);
}

/* Returns false if the row is no longer the newest version. */
static bool
update_row(Relation heap, RowId *row, TupleTableSlot *slot)
{
	bool needs_entries;

	if (compat_tuple_update(heap, row, slot, &needs_entries) != TM_Ok)
		return false;
	if (needs_entries)
		insert_index_entries(heap, slot, NEW_VERSION);
	return true;
}

static void
end_write(Relation heap)
{
	table_close(heap, NoLock);
	CommandCounterIncrement();
}

static TupleTableSlot *
slot_with(const StoreTable *table, Relation heap, const void *row)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(RelationGetDescr(heap), &TTSOpsVirtual);

	row_to_slot(table, row, slot);
	return slot;
}

void
store_insert(const StoreTable *table, void *row)
{
	Relation		heap = begin_write(table);
	TupleTableSlot *slot = slot_with(table, heap, row);

	simple_table_tuple_insert(heap, slot);
	*(RowId *) row = slot->tts_tid;
	insert_index_entries(heap, slot, shortcut_note_insert(table, heap, row) ? NEW_ROW : NEW_KEY);
	ExecDropSingleTupleTableSlot(slot);
	end_write(heap);
}

void
store_update(const StoreTable *table, void *row)
{
	Relation		heap = begin_write(table);
	TupleTableSlot *slot = slot_with(table, heap, row);

	if (!update_row(heap, row, slot))
		elog(ERROR, "a row of coord_store.%s changed after it was read", table->name);
	*(RowId *) row = slot->tts_tid;
	shortcut_remember(table, heap, row, false);
	ExecDropSingleTupleTableSlot(slot);
	end_write(heap);
}

bool
store_scan_update(StoreScan *scan, void *row)
{
	if (scan->update == NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(scan->context);

		table_close(begin_write(scan->table), NoLock);
		scan->update = MakeSingleTupleTableSlot(RelationGetDescr(scan->heap), &TTSOpsVirtual);
		MemoryContextSwitchTo(outer);
	}
	ExecClearTuple(scan->update);
	row_to_slot(scan->table, row, scan->update);
	if (!update_row(scan->heap, row, scan->update))
		return false;
	*(RowId *) row = scan->update->tts_tid;
	CommandCounterIncrement();
	return true;
}

void
store_delete(const StoreTable *table, const void *row)
{
	Relation heap = begin_write(table);
	RowId	 id = *(const RowId *) row;

	simple_table_tuple_delete(heap, &id, InvalidSnapshot);
	shortcut_remember(table, heap, row, true);
	end_write(heap);
}
