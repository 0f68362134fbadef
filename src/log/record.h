/* What the change log says of a transaction: a series of records. */
#ifndef COORD_RECORD_H
#define COORD_RECORD_H

#include "lib/stringinfo.h"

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
	RecordKind			  kind;
	int64				  number;  /* a change's revision, or the id of a session or watch */
	int32				  version; /* of the node; for RECORD_CHILDREN, of its children */
	const char			 *text;	   /* a change's path, or a notice's payload */
	const struct varlena *acl;	   /* as it was at the change */
	const char			 *data;	   /* the value written, or a session's channel; NULL for none */
	uint32				  data_length;
	bool				  data_omitted;
} Record;

/* The undecoded rest of a row's records. */
typedef struct Records
{
	const char *next;
	const char *end;
} Records;

/* The buffer's length is a multiple of four, before and after. */
extern void record_encode(StringInfo buffer, const Record *record);

/* A decoded record points into the row's memory. */
extern bool changelog_next_record(Records *records, Record *record);

/* "created", "changed", "deleted" or "children". */
extern const char *changelog_event_name(RecordKind kind);

#endif
