/* Inserting, updating and deleting rows, with their index entries. */
#include "postgres.h"

#include "access/xact.h"
#include "base/xact.h"
#include "compat.h"
#include "store/internal.h"
#include "utils/rel.h"

/* The check of a primary key walks all of its old versions, so only a new key gets it. */
typedef enum Novelty
{
	NEW_KEY,
	LIKELY_NEW_KEY,
	NEW_ROW, /* in the place of one that this transaction deleted */
	NEW_VERSION
} Novelty;

static IndexUniqueCheck
check_for(Form_pg_index definition, Novelty novelty)
{
	if (!definition->indisunique)
		return UNIQUE_CHECK_NO;
	if (novelty == LIKELY_NEW_KEY)
		return UNIQUE_CHECK_PARTIAL;
	return novelty != NEW_KEY && definition->indisprimary ? UNIQUE_CHECK_NO : UNIQUE_CHECK_YES;
}

/* Returns false if a LIKELY_NEW_KEY is taken. The entry is made all the same. */
static bool
insert_index_entry(Relation heap, Relation index, TupleTableSlot *slot, Novelty novelty)
{
	Form_pg_index	 definition = index->rd_index;
	IndexUniqueCheck check = check_for(definition, novelty);
	Datum			 values[INDEX_MAX_KEYS];
	bool			 nulls[INDEX_MAX_KEYS];

	for (int i = 0; i < definition->indnatts; i++)
		values[i] = slot_getattr(slot, definition->indkey.values[i], &nulls[i]);

	/* A b-tree makes no use of the last argument, an IndexInfo. */
	return index_insert(index, values, nulls, &slot->tts_tid, heap, check,
						definition->indisprimary && novelty == NEW_VERSION, NULL) ||
		   check != UNIQUE_CHECK_PARTIAL;
}

static bool
insert_index_entries(const Table *table, TupleTableSlot *slot, Novelty novelty)
{
	bool unique = true;

	for (int i = 0; i < table->nindexes; i++)
	{
		const TableIndex *known = &table->indexes[i];
		Relation		  index;

		if (known->unless_null != InvalidAttrNumber && slot_attisnull(slot, known->unless_null))
			continue;
		index = index_open(known->oid, RowExclusiveLock);
		if (index->rd_index->indisready && !known->plain)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("pg_coord cannot maintain index \"%s\"", RelationGetRelationName(index)),
					errhint("Drop it. Only b-tree indexes on plain columns can be added."));
		if (index->rd_index->indisready)
			unique &= insert_index_entry(table->heap, index, slot, novelty);
		index_close(index, NoLock);
	}
	return unique;
}

static Table *
begin_write(const StoreTable *layout)
{
	xact_note_write();
	return table_begin(layout, RowExclusiveLock);
}

static TupleTableSlot *
slot_with(const Table *table, const void *row)
{
	TupleTableSlot *slot = row_new_slot(table);

	row_to_slot(table, row, slot);
	return slot;
}

static bool
insert_row(const StoreTable *layout, void *row, Novelty novelty)
{
	Table		   *table = begin_write(layout);
	RowKey			key = row_key(table, row);
	TupleTableSlot *slot = slot_with(table, row);
	bool			unique;

	simple_table_tuple_insert(table->heap, slot);
	*(RowId *) row = slot->tts_tid;
	unique = insert_index_entries(table, slot, shortcut_note_insert(&key, row) ? NEW_ROW : novelty);
	if (unique)
		hint_leave(&key, row);
	ExecDropSingleTupleTableSlot(slot);
	table_end(table);
	CommandCounterIncrement();
	return unique;
}

void
store_insert(const StoreTable *layout, void *row)
{
	insert_row(layout, row, NEW_KEY);
}

bool
store_try_insert(const StoreTable *layout, void *row)
{
	if (insert_row(layout, row, LIKELY_NEW_KEY))
		return true;
	write_deletion(layout, row);
	return false;
}

/* Returns false if the row is no longer the newest version. */
static bool
update_row(const Table *table, RowId *id, TupleTableSlot *slot, bool *moved)
{
	if (compat_tuple_update(table->heap, id, slot, moved) != TM_Ok)
		return false;
	if (*moved)
		insert_index_entries(table, slot, NEW_VERSION);
	*id = slot->tts_tid;
	CommandCounterIncrement();
	return true;
}

void
write_version(const RowKey *key, RowId *id, TupleTableSlot *slot)
{
	bool moved;

	if (!update_row(key->table, id, slot, &moved))
		elog(ERROR, "a row of coord_store.%s changed after it was read", key->table->layout->name);
	if (moved)
		hint_leave(key, id);
	shortcut_remember(key, id, false);
}

void
store_update(const StoreTable *layout, void *row)
{
	Table *table = begin_write(layout);
	RowKey key = row_key(table, row);

	if (!gather_update(&key))
	{
		TupleTableSlot *slot = slot_with(table, row);

		write_version(&key, row, slot);
		ExecDropSingleTupleTableSlot(slot);
	}
	table_end(table);
}

bool
store_scan_update(StoreScan *scan, void *row)
{
	bool moved;

	if (scan->update == NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(scan->context);

		table_end(begin_write(scan->table->layout));
		scan->update = row_new_slot(scan->table);
		MemoryContextSwitchTo(outer);
	}
	row_to_slot(scan->table, row, scan->update);
	return update_row(scan->table, row, scan->update, &moved);
}

void
write_deletion(const StoreTable *layout, RowId *id)
{
	Table *table = begin_write(layout);

	simple_table_tuple_delete(table->heap, id, InvalidSnapshot);
	table_end(table);
	CommandCounterIncrement();
}

void
store_delete(const StoreTable *layout, const void *row)
{
	Table *table = begin_write(layout);
	RowKey key = row_key(table, row);
	RowId  id = *(const RowId *) row;

	gather_forget(&key, &id);
	write_deletion(layout, &id);
	shortcut_remember(&key, &id, true);
	table_end(table);
}
