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
#include "session/session.h"
#include "tree/tree.h"

/* A larger value is left out of the log. */
#define CHANGELOG_MAX_VALUE_BYTES 4096

/* Stored: never renumber. */
typedef enum RecordKind
{
	RECORD_CREATED,
	RECORD_CHANGED,
	RECORD_DELETED,
	RECORD_CHILDREN, /* follows the child's own record */
	RECORD_NOTICE,
	RECORD_SESSION_ENDED,
	RECORD_WATCH_ADDED,
	RECORD_WATCH_REMOVED,
	RECORD_UNLOGGED /* nodes at or below a path were made without records: read them again */
} RecordKind;

#define record_is_change(record) ((record)->kind <= RECORD_CHILDREN)

/* Sets of the kinds that are changes. */
#define EVENT_BIT(kind) (1 << (kind))
#define EVENTS_ALL (EVENT_BIT(RECORD_CHILDREN + 1) - 1)

typedef struct Record
{
	RecordKind	   kind;
	int64		   number;	/* a change's revision, or the id of a session or watch */
	int32		   version; /* of the node; for RECORD_CHILDREN, of its children */
	const char	  *text;	/* a change's path, or a notice's payload */
	const NodeAcl *acl;		/* as it was at the change */
	const char	  *data;	/* the value written, or a session's channel; NULL for none */
	uint32		   data_length;
	bool		   data_omitted;
} Record;

/* The undecoded rest of a row's records. */
typedef struct Records
{
	const char *next;
	const char *end;
} Records;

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

extern void changelog_init(void);

/* Writing. All of it is undone with the enclosing savepoint. */

extern void changelog_append(const Record *record);
extern void changelog_change(RecordKind kind, const TreeNode *node, int64 revision);

/* Gives the transaction a row even if it has no record: see counter.h. */
extern void changelog_mark(void);

/* How many bytes of records this transaction has, and those from a given length on. */
extern size_t  changelog_pending_length(void);
extern Records changelog_pending(size_t from); /* valid until the next record */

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

/* A decoded record points into the row's memory. */
extern Records changelog_records(const LogRow *row);
extern bool	   changelog_next_record(Records *records, Record *record);

/* "created", "changed", "deleted" or "children". */
extern const char *changelog_event_name(RecordKind kind);

#endif
