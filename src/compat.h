/* Every difference between the supported PostgreSQL majors, and nothing else. */
#ifndef COORD_COMPAT_H
#define COORD_COMPAT_H

#include "access/genam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "replication/walsender_private.h"
#include "common/jsonapi.h"
#include "mb/pg_wchar.h"
#include "storage/proc.h"
#include "utils/wait_event.h"

#if PG_VERSION_NUM < 150000
#error "pg_coord needs PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#if PG_VERSION_NUM >= 170000
#include "storage/procarray.h"
#define compat_proc_number(proc) GetNumberFromPGProc(proc)
#define compat_proc_lxid(proc) ((proc)->vxid.lxid)
#define compat_vxid_proc(vxid) ProcNumberGetProc((vxid).procNumber)
#else
#include "storage/sinvaladt.h"
#define compat_proc_number(proc) ((proc)->pgprocno)
#define compat_proc_lxid(proc) ((proc)->lxid)
#define compat_vxid_proc(vxid) BackendIdGetProc((vxid).backendId)
#endif

/*
 * From libpq/libpq.h, which cannot be included without the Kerberos and OpenSSL headers that the
 * server was built with.
 */
extern PGDLLIMPORT WaitEventSet *FeBeWaitSet;
#define COMPAT_CLIENT_SOCKET_POSITION 0

#if PG_VERSION_NUM >= 160000
#define compat_relation_file(relation) ((relation)->rd_locator.relNumber)
#else
#define compat_relation_file(relation) ((relation)->rd_node.relNode)
#endif

#if PG_VERSION_NUM >= 170000
#define compat_wait_event_new(name) WaitEventExtensionNew(name)
#else
#define compat_wait_event_new(name) ((void) (name), PG_WAIT_EXTENSION)
#endif

/* Needs commands/async.h. */
#if PG_VERSION_NUM >= 170000
#define compat_notify_queue_bytes() ((int64) max_notify_queue_pages * BLCKSZ)
#else
#define compat_notify_queue_bytes() (INT64CONST(1024) * 1024 * BLCKSZ)
#endif

/* A set that lasts as long as the process. */
#if PG_VERSION_NUM >= 170000
#define compat_lasting_wait_event_set(size) CreateWaitEventSet(NULL, size)
#else
#define compat_lasting_wait_event_set(size) CreateWaitEventSet(TopMemoryContext, size)
#endif

/* Whether the server as a whole has seen synchronous_standby_names empty. Needs SyncRepLock. */
static inline bool
compat_sync_standbys_are_waived(void)
{
#ifdef SYNC_STANDBY_INIT
	return WalSndCtl->sync_standbys_status == SYNC_STANDBY_INIT;
#else
	return !WalSndCtl->sync_standbys_defined;
#endif
}

static inline IndexScanDesc
compat_index_beginscan(Relation table, Relation index, Snapshot snapshot, int nkeys)
{
#if PG_VERSION_NUM >= 180000
	return index_beginscan(table, index, snapshot, NULL, nkeys, 0);
#else
	return index_beginscan(table, index, snapshot, nkeys, 0);
#endif
}

/* Updates a row, after waiting for whoever holds it. */
static inline TM_Result
compat_tuple_update(Relation table, ItemPointer tid, TupleTableSlot *slot, bool *needs_entries)
{
	TM_FailureData failure;
	LockTupleMode  mode;
#if PG_VERSION_NUM >= 160000
	TU_UpdateIndexes indexes;
#else
	bool indexes;
#endif
	TM_Result outcome =
		table_tuple_update(table, tid, slot, GetCurrentCommandId(true), InvalidSnapshot,
						   InvalidSnapshot, true, &failure, &mode, &indexes);

#if PG_VERSION_NUM >= 160000
	*needs_entries = indexes == TU_All;
#else
	*needs_entries = indexes;
#endif
	return outcome;
}

/* How a callback of the JSON parser is declared, and how it ends. */
#if PG_VERSION_NUM >= 160000
typedef JsonParseErrorType CompatJsonOutcome;
#define COMPAT_JSON_GO_ON return JSON_SUCCESS
#else
typedef void CompatJsonOutcome;
#define COMPAT_JSON_GO_ON return
#endif

static inline JsonLexContext *
compat_json_lexer(char *json)
{
#if PG_VERSION_NUM >= 170000
	return makeJsonLexContextCstringLen(NULL, json, strlen(json), GetDatabaseEncoding(), true);
#else
	return makeJsonLexContextCstringLen(json, (int) strlen(json), GetDatabaseEncoding(), true);
#endif
}

#endif
