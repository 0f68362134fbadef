/*
 * Typed access to the tables of schema coord_store, straight through the table and index access
 * methods.
 *
 * A row is a struct that begins with a RowId and has one field for each column:
 *
 *	 a type passed by value		that type; if the column is nullable, 0 stands for NULL
 *	 text						char *
 *	 bytea						bytea *, as stored: read it through store_bytes
 *	 any other varlena			a pointer to its detoasted form
 *
 * Pointers are NULL for NULL, and point into CurrentMemoryContext. To look a row up, fill in the
 * key's fields and pass the struct.
 *
 * Invariants:
 * - Reads see the latest committed state and this transaction's writes, at every isolation level.
 * - A row is locked before it is updated or deleted, and its primary key never changes.
 * - Whoever inserts holds a lock that keeps others from inserting the same key (a parent row, or
 *	 one from keylock.h), so no insert waits or fails in a unique index.
 * - Indexes are b-trees on plain columns. A partial one leaves out only rows whose first key is
 *	 NULL.
 * - The process has a snapshot active, which keeps the toasted values and the chunks (blob.h) of
 *	 what it read in place.
 *
 * Nothing here checks a privilege.
 */
#ifndef COORD_STORE_H
#define COORD_STORE_H

#include "access/sdir.h"
#include "access/stratnum.h"
#include "base/caller.h"
#include "base/result.h"
#include "nodes/lockoptions.h"
#include "storage/itemptr.h"

typedef ItemPointerData RowId;

typedef struct StoreTable
{
	const char	  *name;
	const char	  *primary_key; /* the index's name */
	int			   ncolumns;
	const size_t  *offsets; /* of each column's field, in the table's order */
	struct Table **known;	/* the store's own */
} StoreTable;

#define STORE_TABLE(name, offsets)                                                                 \
	{                                                                                              \
		name, name "_pkey", lengthof(offsets), offsets, &(struct Table *)                          \
		{                                                                                          \
			NULL                                                                                   \
		}                                                                                          \
	}

typedef struct StoreScan StoreScan;

extern void store_hints_init(void);
extern void store_estimates_init(void);

/*
 * Tells one CREATE EXTENSION in this database from the next; InvalidOid if the extension is not
 * installed.
 */
extern Oid store_installation(void);

/*
 * The same, and keeps it so until the transaction ends. A background process calls this first:
 * DROP EXTENSION locks our tables one by one, and could otherwise lose a deadlock to it.
 */
extern Oid store_hold_installation(void);

/* Whether the caller passes every check: a worker, a superuser or the extension's owner. */
extern bool store_is_owner(const Caller *caller);

/* By primary key. snapshot may be NULL for the latest. */
extern bool store_get(const StoreTable *layout, void *row, Snapshot snapshot);

/* By its RowId, which may be any: reads that very version, if the snapshot sees it. */
extern bool store_get_version(const StoreTable *layout, void *row, Snapshot snapshot);

/*
 * By primary key: locks the row until the transaction ends and reads its newest version. Fails
 * with RESULT_NO_ROW or RESULT_WOULD_BLOCK.
 */
extern CoordResult store_lock(Caller *caller, const StoreTable *layout, void *row,
							  LockTupleMode mode);

/*
 * Waits for the transactions that have locked or changed a row that was read earlier, and takes no
 * lock. Returns whether there were any, so that it must be read again.
 */
extern bool store_await_holders(const StoreTable *layout, const void *row);

/* These keep the RowId current, so a row can be written again without another lookup. */
extern void store_insert(const StoreTable *layout, void *row);
extern void store_update(const StoreTable *layout, void *row);
extern void store_delete(const StoreTable *layout, const void *row);

/*
 * Spares the lookup of a key that is almost surely free. If it is taken, returns false and leaves a
 * dead row.
 */
extern bool store_try_insert(const StoreTable *layout, void *row);

/*
 * Between these two, a row that is updated many times is written only twice. Reads through the
 * store see no difference. Nothing else may read the tables meanwhile, and no subtransaction that
 * began meanwhile may use the store. A rollback ends the gathering too. Pairs may nest.
 */
extern void store_begin_gathering(void);
extern void store_end_gathering(void);

/*
 * Scans an index (named by a constant; NULL for the primary key) over the rows whose first nequal
 * keys equal those of example. The scan does not see what is written after it began.
 */
extern StoreScan *store_scan(const StoreTable *layout, const char *index_name, const void *example,
							 int nequal, Snapshot snapshot);

/* Before the first row: bounds the next key by that of example, once or twice. */
extern void store_scan_bound(StoreScan *scan, StrategyNumber strategy, const void *example);
extern void store_scan_backward(StoreScan *scan);

/* Before the first row: has store_scan_next fill in only the index's columns, which is faster. */
extern void store_scan_keys_only(StoreScan *scan);

extern bool store_scan_next(StoreScan *scan, void *row);
extern void store_scan_end(StoreScan *scan);

/* Starts again, with the latest bound taken from this example. */
extern void store_scan_skip(StoreScan *scan, const void *example);

/*
 * Locks and updates in one step a row that the scan has read, for half the WAL. Waits without bound
 * for whoever holds it. Returns false, having done nothing, if it has changed since the scan began.
 */
extern bool store_scan_update(StoreScan *scan, void *row);

/* Reads the first row, if there is one, and ends the scan. */
extern bool store_scan_first(StoreScan *scan, void *row);

/* Counts the rows, and ends the scan. */
extern int64 store_scan_count(StoreScan *scan);

/* Reads all rows, each into size bytes of its own, and ends the scan. */
extern List *store_scan_all(StoreScan *scan, size_t size);

/* A snapshot of the latest state, for several reads that must agree. UnregisterSnapshot ends it. */
extern Snapshot store_snapshot(void);

/* Fetches a stored bytea: VARDATA_ANY and VARSIZE_ANY_EXHDR apply. NULL stays NULL. */
extern bytea *store_bytes(const bytea *stored);

/* Its length, without fetching it; 0 for NULL. */
extern size_t store_bytes_length(const bytea *stored);

#endif
