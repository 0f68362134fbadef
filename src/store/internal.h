/* What the files of the store share. */
#ifndef COORD_STORE_INTERNAL_H
#define COORD_STORE_INTERNAL_H

#include "access/genam.h"
#include "executor/tuptable.h"
#include "store/store.h"
#include "utils/relcache.h"

/* catalog.c. Locks last until the transaction ends. */
extern Relation catalog_open_table(const StoreTable *table, LOCKMODE mode);
extern Relation catalog_open_index(const char *name); /* of a table that is open */

/* row.c. Columns count from 0. */
extern Datum row_column(const StoreTable *table, TupleDesc shape, const void *row, int column,
						bool *isnull);
extern void	 row_from_slot(const StoreTable *table, TupleTableSlot *slot, void *row);
extern void	 row_to_slot(const StoreTable *table, const void *row, TupleTableSlot *slot);

/* scan.c */
struct StoreScan
{
	const StoreTable *table;
	Relation		  heap;
	Relation		  index;
	Snapshot		  snapshot;
	MemoryContext	  context; /* where it began; a row may be read in a shorter-lived one */
	TupleTableSlot	 *slot;
	TupleTableSlot	 *update; /* NULL until store_scan_update */
	IndexScanDesc	  cursor; /* NULL until the first row */
	ScanDirection	  direction;
	int				  nequal;
	int				  nkeys;
	ScanKeyData		  keys[FLEXIBLE_ARRAY_MEMBER];
};

typedef enum Finding
{
	ROW_UNKNOWN, /* from shortcut_find only */
	ROW_MISSING,
	ROW_FOUND,
	ROW_OWN /* found, in a version that this transaction wrote */
} Finding;

/* Leaves the row with the example's primary key, if there is one, in the returned scan's slot. */
extern StoreScan *scan_primary_key(const StoreTable *table, const void *example, LOCKMODE mode,
								   Snapshot snapshot, Finding *finding);

/* shortcut.c. A row is as it was just written, with its RowId. */
extern void	   shortcut_remember(const StoreTable *table, Relation heap, const void *row,
								 bool deleted);
extern Finding shortcut_find(StoreScan *scan, bool sees_all_own_writes);

/* Returns whether the key is known to be free, because this transaction deleted it. */
extern bool shortcut_note_insert(const StoreTable *table, Relation heap, const void *row);

#endif
