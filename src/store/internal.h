/* What the files of the store share. */
#ifndef COORD_STORE_INTERNAL_H
#define COORD_STORE_INTERNAL_H

#include "access/genam.h"
#include "executor/tuptable.h"
#include "store/store.h"
#include "utils/relcache.h"

#define MAX_KEY_COLUMNS 3

typedef struct TableIndex
{
	Oid		   oid;
	AttrNumber unless_null; /* the column whose NULLs a partial index leaves out, or 0 */
	bool	   plain;		/* false if only the executor could maintain it */
} TableIndex;

/* What this process knows about a table. Columns count from 0. */
typedef struct Table
{
	const StoreTable *layout;
	Relation		  heap; /* while it is open */

	/* Until the table's definition changes. */
	bool		described;
	Oid			oid;
	uint64		seed; /* of its keys' hashes; another for each file that holds the table */
	int			nkeys;
	int			keys[MAX_KEY_COLUMNS];
	int			nindexes;
	TableIndex *indexes;

	/* While xact_epoch() stays the same, and the table therefore locked. */
	uint64		epoch;
	LOCKMODE	locked;
	BlockNumber blocks; /* it has at least as many */

	bool				   looked_up;	   /* by primary key, ever */
	struct shortcuts_hash *shortcuts;	   /* NULL until this transaction has some */
	uint64				   shortcuts_seed; /* a rewrite of the table voids them */
} Table;

/* catalog.c. Both raise an error if it is missing. */
extern Oid		catalog_relation(const char *name);
extern Relation catalog_open_table(const char *name, LOCKMODE mode);

/* table.c. Locks last until the transaction ends. */
extern Table *table_begin(const StoreTable *layout, LOCKMODE mode);
extern void	  table_end(Table *table);

/* VACUUM may have cut the table short since a page was noted, but cannot while we lock it. */
extern bool table_has_page(Table *table, BlockNumber page);

/* row.c */
extern Datum row_column(const Table *table, const void *row, int column, bool *isnull);
extern void	 row_set_column(const Table *table, void *row, int column, Datum value, bool isnull);
extern void	 row_from_slot(const Table *table, TupleTableSlot *slot, void *row);
extern void	 row_to_slot(const Table *table, const void *row, TupleTableSlot *slot);

/* An empty slot for row_to_slot. */
extern TupleTableSlot *row_new_slot(const Table *table);

/* A primary key, as the fields of a row struct. */
typedef struct RowKey
{
	Table	   *table;
	const void *row;
	uint64		hash;
} RowKey;

extern RowKey row_key(Table *table, const void *row);
extern bool	  row_key_matches(const RowKey *key, TupleTableSlot *slot);

/* scan.c */
struct StoreScan
{
	Table		   *table;
	Relation		index;
	Snapshot		snapshot;
	MemoryContext	context; /* where it began; a row may be read in a shorter-lived one */
	TupleTableSlot *slot;
	TupleTableSlot *update; /* NULL until store_scan_update */
	IndexScanDesc	cursor; /* NULL until the first row */
	ScanDirection	direction;
	bool			keys_only;
	Buffer			visibility; /* a page of the visibility map, or InvalidBuffer */
	int				nequal;
	int				nkeys;
	ScanKeyData		keys[FLEXIBLE_ARRAY_MEMBER];
};

/* Leaves the next row in the scan's slot. */
extern bool scan_advance(StoreScan *scan);

/* Fetches a row through the primary key's index, and gives the id that the index has for it. */
extern bool scan_for_key(const RowKey *key, Snapshot snapshot, TupleTableSlot *slot,
						 RowId *indexed);

/* lookup.c */
typedef enum Finding
{
	ROW_UNKNOWN, /* never from lookup_row */
	ROW_MISSING,
	ROW_FOUND,
	ROW_OWN /* found, in a version that this transaction wrote */
} Finding;

/* Leaves the row, if there is one, in a slot of the table's kind. snapshot may be NULL. */
extern Finding lookup_row(const RowKey *key, Snapshot snapshot, TupleTableSlot *slot);

/* hint.c. snapshot may be NULL. */
extern bool hint_find(const RowKey *key, Snapshot snapshot, TupleTableSlot *slot);
extern void hint_leave(const RowKey *key, const RowId *indexed);

/* shortcut.c. snapshot may be NULL. */
extern void	   shortcut_remember(const RowKey *key, const RowId *id, bool deleted);
extern Finding shortcut_find(const RowKey *key, Snapshot snapshot, TupleTableSlot *slot);

/* Returns whether the key is known to be free, because this transaction deleted it. */
extern bool shortcut_note_insert(const RowKey *key, const RowId *id);

/* Whether this transaction seems to have updated the row before. */
extern bool shortcut_exists(const RowKey *key);

/* gather.c */

/* The row, if an update of it has yet to be written. */
extern TupleTableSlot *gather_find(const RowKey *key);

/* Returns whether it has taken the update, to write it later. */
extern bool gather_update(const RowKey *key);

/* Before the row is deleted. Brings its id up to date. */
extern void gather_forget(const RowKey *key, RowId *id);

extern void gather_flush(void);

/* write.c. Writes a row's new version, and brings its id up to date. Ignores key->row. */
extern void write_version(const RowKey *key, RowId *id, TupleTableSlot *slot);

/* Deletes a row, and leaves no shortcut. */
extern void write_deletion(const StoreTable *layout, RowId *id);

#endif
