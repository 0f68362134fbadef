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
#include "store/internal.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

typedef struct Shortcut
{
	uint32 hash;  /* of the primary key */
	uint32 epoch; /* xact_epoch() when it was deleted: a rollback since may have undone that */
	RowId  row;
	bool   deleted;
	char   status;
} Shortcut;

#define SH_PREFIX shortcuts
#define SH_ELEMENT_TYPE Shortcut
#define SH_KEY_TYPE uint32
#define SH_KEY hash
#define SH_HASH_KEY(table, key) (key)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* Forgets a table's when the lock that kept VACUUM from truncating it may be released. */
static void
forget_shortcuts(Datum table)
{
	((Table *) DatumGetPointer(table))->shortcuts = NULL;
}

static bool
has_shortcuts(const Table *table)
{
	return table->shortcuts != NULL && table->shortcuts_seed == table->seed;
}

static Shortcut *
find(const RowKey *key)
{
	return has_shortcuts(key->table) ? shortcuts_lookup(key->table->shortcuts, (uint32) key->hash)
									 : NULL;
}

/* Fetches the version that the shortcut points at, if it has this key. */
static bool
fetch_version(const RowKey *key, Shortcut *shortcut, Snapshot snapshot, TupleTableSlot *slot)
{
	return table_tuple_fetch_row_version(key->table->heap, &shortcut->row, snapshot, slot) &&
		   row_key_matches(key, slot);
}

/* Nobody else can have inserted the key since: the unique index would have them wait for us. */
static bool
is_still_deleted(const RowKey *key, Shortcut *shortcut)
{
	TupleTableSlot *slot;
	bool			deleted;

	if (!shortcut->deleted || shortcut->epoch != (uint32) xact_epoch())
		return false;
	slot = table_slot_create(key->table->heap, NULL);
	deleted = fetch_version(key, shortcut, SnapshotAny, slot);
	ExecDropSingleTupleTableSlot(slot);
	return deleted;
}

void
shortcut_remember(const RowKey *key, const RowId *id, bool deleted)
{
	static const XactAction action = {.after_commit = forget_shortcuts,
									  .on_abort = forget_shortcuts};

	Table	 *table = key->table;
	Shortcut *shortcut;
	bool	  found;

	if (!has_shortcuts(table))
	{
		xact_defer(&action, PointerGetDatum(table));
		table->shortcuts = shortcuts_create(TopTransactionContext, 4, NULL);
		table->shortcuts_seed = table->seed;
	}
	shortcut = shortcuts_insert(table->shortcuts, (uint32) key->hash, &found);
	shortcut->row = *id;
	shortcut->deleted = deleted;
	shortcut->epoch = (uint32) xact_epoch();
}

bool
shortcut_note_insert(const RowKey *key, const RowId *id)
{
	Shortcut *shortcut = find(key);
	bool	  was_deleted;

	if (shortcut == NULL)
		return false;
	was_deleted = is_still_deleted(key, shortcut);
	shortcut->row = *id;
	shortcut->deleted = false;
	return was_deleted;
}

bool
shortcut_exists(const RowKey *key)
{
	return find(key) != NULL;
}

Finding
shortcut_find(const RowKey *key, Snapshot snapshot, TupleTableSlot *slot)
{
	Shortcut *shortcut = find(key);
	bool	  isnull;

	if (shortcut == NULL)
		return ROW_UNKNOWN;
	if (snapshot == NULL && is_still_deleted(key, shortcut))
		return ROW_MISSING;
	if (fetch_version(key, shortcut, snapshot ? snapshot : SnapshotSelf, slot) &&
		TransactionIdIsCurrentTransactionId(
			DatumGetTransactionId(slot_getsysattr(slot, MinTransactionIdAttributeNumber, &isnull))))
		return ROW_OWN;
	return ROW_UNKNOWN;
}
