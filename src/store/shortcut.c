/*
 * Where this transaction last put each row that it updated, and which rows it deleted.
 *
 * The versions that a transaction leaves behind cannot be pruned until it ends, and an index lookup
 * walks past them all. Without this, making n children of one node, or making and deleting one node
 * n times, would take time in n squared. An entry is only a hint: what it points at is checked
 * before use.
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
#include "utils/snapmgr.h"

typedef struct Shortcut
{
	uint32 hash;	  /* of the primary key */
	uint32 rollbacks; /* xact_rollbacks() when it was deleted: a later one may have undone that */
	RowId  row;
	bool   deleted;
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

/* Opens the primary key, and reads the row's values of it. */
static Relation
open_key(const StoreTable *table, Relation heap, const void *row, Datum *key)
{
	Relation index = catalog_open_index(table->primary_key);
	bool	 isnull;

	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
		key[i] = row_column(table, RelationGetDescr(heap), row,
							index->rd_index->indkey.values[i] - 1, &isnull);
	return index;
}

static uint32
hash_key(Relation index, const Datum *key)
{
	uint32 hash = 0;

	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(index), i);

		hash = hash_combine(hash, datum_image_hash(key[i], attribute->attbyval, attribute->attlen));
	}
	return hash;
}

/* Fetches the version that the shortcut points at, if it has this key. */
static bool
fetch_version(Relation heap, Relation index, Shortcut *shortcut, const Datum *key,
			  Snapshot snapshot, TupleTableSlot *slot)
{
	if (!table_tuple_fetch_row_version(heap, &shortcut->row, snapshot, slot))
		return false;
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(index), i);
		bool			  isnull;
		Datum			  found = slot_getattr(slot, index->rd_index->indkey.values[i], &isnull);

		if (!datum_image_eq(key[i], found, attribute->attbyval, attribute->attlen))
			return false;
	}
	return true;
}

/* Nobody else can have inserted the key since: the unique index would have them wait for us. */
static bool
is_still_deleted(Relation heap, Relation index, Shortcut *shortcut, const Datum *key)
{
	TupleTableSlot *slot;
	bool			deleted;

	if (!shortcut->deleted || shortcut->rollbacks != xact_rollbacks())
		return false;
	slot = table_slot_create(heap, NULL);
	deleted = fetch_version(heap, index, shortcut, key, SnapshotAny, slot);
	ExecDropSingleTupleTableSlot(slot);
	return deleted;
}

void
shortcut_remember(const StoreTable *table, Relation heap, const void *row, bool deleted)
{
	shortcuts_hash *rows = shortcuts_of(heap);
	Datum			key[INDEX_MAX_KEYS];
	Relation		primary_key = open_key(table, heap, row, key);
	Shortcut	   *shortcut;
	bool			found;

	shortcut =
		shortcuts_insert(rows ? rows : start_shortcuts(heap), hash_key(primary_key, key), &found);
	shortcut->row = *(const RowId *) row;
	shortcut->deleted = deleted;
	shortcut->rollbacks = xact_rollbacks();
	index_close(primary_key, NoLock);
}

bool
shortcut_note_insert(const StoreTable *table, Relation heap, const void *row)
{
	shortcuts_hash *rows = shortcuts_of(heap);
	Relation		primary_key;
	Datum			key[INDEX_MAX_KEYS];
	Shortcut	   *shortcut;
	bool			was_deleted = false;

	if (rows == NULL)
		return false;
	primary_key = open_key(table, heap, row, key);
	shortcut = shortcuts_lookup(rows, hash_key(primary_key, key));
	if (shortcut != NULL)
	{
		was_deleted = is_still_deleted(heap, primary_key, shortcut, key);
		shortcut->row = *(const RowId *) row;
		shortcut->deleted = false;
	}
	index_close(primary_key, NoLock);
	return was_deleted;
}

Finding
shortcut_find(StoreScan *scan, bool sees_all_own_writes)
{
	shortcuts_hash *rows = shortcuts_of(scan->heap);
	Datum			key[INDEX_MAX_KEYS];
	Shortcut	   *shortcut;
	bool			isnull;

	if (rows == NULL)
		return ROW_UNKNOWN;
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(scan->index); i++)
		key[i] = scan->keys[i].sk_argument;
	shortcut = shortcuts_lookup(rows, hash_key(scan->index, key));
	if (shortcut == NULL)
		return ROW_UNKNOWN;

	if (sees_all_own_writes && is_still_deleted(scan->heap, scan->index, shortcut, key))
		return ROW_MISSING;
	if (fetch_version(scan->heap, scan->index, shortcut, key, scan->snapshot, scan->slot) &&
		TransactionIdIsCurrentTransactionId(DatumGetTransactionId(
			slot_getsysattr(scan->slot, MinTransactionIdAttributeNumber, &isnull))))
		return ROW_OWN;
	return ROW_UNKNOWN;
}
