/* Who is calling, and how rows go back. */
#include "postgres.h"

#include "api/door.h"
#include "attach.h"
#include "base/database.h"
#include "base/xact.h"
#include "catalog/namespace.h"
#include "compat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "session/session.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#define RECOVERY_WAIT_MS 30000

static void
await_recovery(void)
{
	Moment give_up = clock_after_ms(RECOVERY_WAIT_MS);

	while (my_database->recovering)
	{
		if (clock_now() >= give_up)
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("pg_coord has not finished recovering from a failover"),
					errhint("The server's log says why its worker is held up."));
		sleeper_doze();
	}
}

Caller *
sql_reader(void)
{
	Caller *caller = palloc(sizeof(Caller));

	if (!attach_database())
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("extension \"pg_coord\" is not installed in this database"));
	if (my_database != NULL && my_database->recovering)
		await_recovery();
	*caller = (Caller){.role = GetUserId(), .patience_ms = PATIENCE_UNBOUNDED};
	return caller;
}

Caller *
sql_caller(void)
{
	xact_require_primary();
	xact_vouch_for_reads();
	return sql_reader();
}

Caller *
sql_heartbeater(void)
{
	xact_require_primary();
	return sql_reader();
}

Caller *
sql_writer(void)
{
	xact_require_writable();
	return sql_caller();
}

void
sql_leave_session(Caller *caller, int64 session)
{
	if (session != 0)
		session_renew(&(Caller){.role = caller->role, .patience_ms = PATIENCE_NONE}, session);
}

/* NULL unless the bytes are UTF-8 that the database's encoding can hold. */
static text *
text_from_utf8(const char *bytes, int length)
{
	int	  encoding = GetDatabaseEncoding();
	int	  room = length * MAX_CONVERSION_GROWTH + 1;
	char *converted;

	if (!pg_verify_mbstr(PG_UTF8, bytes, length, true))
		return NULL;
	if (encoding == PG_UTF8 || encoding == PG_SQL_ASCII)
		return cstring_to_text_with_len(bytes, length);

	converted = palloc(room);
	if (pg_do_encoding_conversion_buf(FindDefaultConversionProc(PG_UTF8, encoding), PG_UTF8,
									  encoding, (unsigned char *) unconstify(char *, bytes), length,
									  (unsigned char *) converted, room, true) < length)
		return NULL;
	return cstring_to_text(converted);
}

text *
data_as_text(const bytea *stored, const char *path)
{
	const bytea *data = store_bytes(stored);
	text		*value;

	if (data == NULL)
		return NULL;
	value = text_from_utf8(VARDATA_ANY(data), (int) VARSIZE_ANY_EXHDR(data));
	if (value == NULL && path != NULL)
		ereport(ERROR, errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
				errmsg("data of node \"%s\" is not text that this database can hold", path),
				errhint("Read it as bytea, with coord.get."));
	return value;
}

bytea *
text_as_data(const char *value)
{
	return cstring_to_text(pg_server_to_any(value, (int) strlen(value), PG_UTF8));
}

static void
name_node(void *path)
{
	errcontext("node \"%s\"", (const char *) path);
}

void
node_context_begin(ErrorContextCallback *context, const char *path)
{
	*context = (ErrorContextCallback){error_context_stack, name_node, unconstify(char *, path)};
	error_context_stack = context;
}

void
node_context_end(const ErrorContextCallback *context)
{
	error_context_stack = context->previous;
}

void
rows_begin(FunctionCallInfo fcinfo)
{
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
}

void
rows_add(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
	const ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;

	tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
}
