/*
 * Where this transaction last put each row that it updated.
 *
 * The versions that a transaction leaves behind cannot be pruned until it ends, and an index lookup
 * walks past them all. Without this, making n children of one node would take time in n squared.
 * An entry is only a hint: what it points at is checked before use.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "base/xact.h"
#include "common/hashfn.h"
#include "compat.h"
#include "store/internal.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"

typedef struct Shortcut
{
	uint32 hash; /* of the primary key */
	RowId  row;
	char   status;
} Shortcut;

#define SH_PREFIX shortcuts
#define SH_ELEMENT_TYPE Shortcut
#define SH_KEY_TYPE uint32
#define SH_KEY hash
#define SH_HASH_KEY(table, key) murmurhash32(key)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* One set for each table, so that a hint never points beyond the end of another. */
typedef struct TableShortcuts
{
	Oid				table;
	Oid				file; /* a rewrite in this transaction voids the hints */
	shortcuts_hash *rows;
} TableShortcuts;

static List *tables; /* in TopTransactionContext */

/* Forgets a table when the lock that kept VACUUM from truncating it may be released. */
static void
forget_table(Datum shortcuts)
{
	tables = list_delete_ptr(tables, DatumGetPointer(shortcuts));
}

static shortcuts_hash *
shortcuts_of(Relation heap)
{
	ListCell *cell;

	foreach (cell, tables)
	{
		const TableShortcuts *shortcuts = lfirst(cell);

		if (shortcuts->table == RelationGetRelid(heap) &&
			shortcuts->file == compat_relation_file(heap))
			return shortcuts->rows;
	}
	return NULL;
}

static shortcuts_hash *
start_shortcuts(Relation heap)
{
	static const XactAction action = {.after_commit = forget_table, .on_abort = forget_table};
	MemoryContext			outer = MemoryContextSwitchTo(TopTransactionContext);
	TableShortcuts		   *shortcuts = palloc(sizeof(TableShortcuts));

	*shortcuts = (TableShortcuts){RelationGetRelid(heap), compat_relation_file(heap),
								  shortcuts_create(TopTransactionContext, 4, NULL)};
	xact_defer(&action, PointerGetDatum(shortcuts));
	tables = lappend(tables, shortcuts);
	MemoryContextSwitchTo(outer);
	return shortcuts->rows;
}

static uint32
hash_key(uint32 hash, Relation index, int position, Datum value)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(index), position);

	return hash_combine(hash, datum_image_hash(value, attribute->attbyval, attribute->attlen));
}

static Datum
key_in_slot(Relation index, int position, TupleTableSlot *slot)
{
	bool isnull;

	return slot_getattr(slot, index->rd_index->indkey.values[position], &isnull);
}

void
shortcut_remember(Relation heap, Relation primary_key, TupleTableSlot *slot)
{
	shortcuts_hash *rows = shortcuts_of(heap);
	uint32			hash = 0;
	bool			found;

	if (rows == NULL)
		rows = start_shortcuts(heap);
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(primary_key); i++)
		hash = hash_key(hash, primary_key, i, key_in_slot(primary_key, i, slot));
	shortcuts_insert(rows, hash, &found)->row = slot->tts_tid;
}

static bool
slot_has_keys(const StoreScan *scan)
{
	for (int i = 0; i < scan->nkeys; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(scan->index), i);

		if (!datum_image_eq(scan->keys[i].sk_argument, key_in_slot(scan->index, i, scan->slot),
							attribute->attbyval, attribute->attlen))
			return false;
	}
	return true;
}

/* Returns whether the scan's slot now holds its row, in a version that this transaction wrote. */
bool
shortcut_fetch(StoreScan *scan)
{
	shortcuts_hash *rows = shortcuts_of(scan->heap);
	Shortcut	   *shortcut;
	uint32			hash = 0;
	bool			isnull;

	if (rows == NULL)
		return false;
	for (int i = 0; i < scan->nkeys; i++)
		hash = hash_key(hash, scan->index, i, scan->keys[i].sk_argument);
	shortcut = shortcuts_lookup(rows, hash);

	return shortcut != NULL &&
		   table_tuple_fetch_row_version(scan->heap, &shortcut->row, scan->snapshot, scan->slot) &&
		   slot_has_keys(scan) &&
		   TransactionIdIsCurrentTransactionId(DatumGetTransactionId(
			   slot_getsysattr(scan->slot, MinTransactionIdAttributeNumber, &isnull)));
}
