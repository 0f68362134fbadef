/*
 * The change log: one row for each transaction, holding its records.
 *
 * A transaction collects records in memory. Just before it commits it draws a position, shows it as
 * in flight in the same step, and writes its row. Positions may commit out of order; the horizon
 * lies below every position in flight, so it lags by one commit and never by an open transaction.
 *
 * Invariants:
 * - A snapshot taken after reading the horizon sees every row at or below it that will ever exist.
 * - Changes of one node have rising positions, since its lock is held until after the commit.
 * - The log is complete above its start. Trimming, a restore and a failover move the start.
 */
#ifndef COORD_CHANGELOG_H
#define COORD_CHANGELOG_H

#include "base/clock.h"
#include "log/record.h"
#include "store/store.h"

typedef struct LogRow
{
	RowId		row;
	int64		position;
	TimestampTz logged_at;
	int64		bytes_logged; /* ever, up to and including this row */
	int64		horizon;	  /* whoever sees this row sees all that will ever exist up to there */
	bytea	   *records;
} LogRow;

extern const StoreTable log_table;

/* Whether someone may be waiting to hear of a commit. Must not fail: it is asked afterwards. */
typedef bool (*LogInterest)(Records committed);

extern void changelog_init(LogInterest interest);

/* Writing. All of it is undone with the enclosing savepoint. */

extern void changelog_append(const Record *record);

/* Gives the transaction a row even if it has no record: see counter.h. */
extern void changelog_mark(void);

/* How many bytes of records this transaction has. */
extern size_t changelog_pending_length(void);

/* The position of this process's latest commit that had one. */
extern int64 changelog_own_position(void);

/* Reading, on the primary. */

extern int64 changelog_horizon(void);

/* When the commit that holds the horizon began; MOMENT_NEVER if there is none. */
extern Moment changelog_committing_since(void);

/* The highest position drawn. No snapshot taken earlier sees a row above it. */
extern int64 changelog_last_drawn(void);

/* Gives the LogRows in (after, through] that the snapshot sees, lowest first. */
extern StoreScan *changelog_scan(int64 after, int64 through, Snapshot snapshot);

/* Returns false to stop. What it allocates is freed before the next row. */
typedef bool (*LogVisitor)(int64 position, Records records, void *argument);

extern void changelog_visit(int64 after, int64 through, Snapshot snapshot, LogVisitor visit,
							void *argument);

/* The row with the highest position that the snapshot sees, if there is one. */
extern bool changelog_newest(Snapshot snapshot, LogRow *row);

extern Records changelog_records(const LogRow *row);

#endif
