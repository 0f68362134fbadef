#include "postgres.h"

#include "recipe/notice.h"
#include "session/session.h"
#include "utils/json.h"

void
notice_send(int64 session, const char *event, const char *path, int64 token, const char *holder)
{
	StringInfoData payload;

	initStringInfo(&payload);
	appendStringInfo(&payload, "{\"event\": \"%s\", \"path\": ", event);
	escape_json(&payload, path);
	if (token != 0)
		appendStringInfo(&payload, ", \"token\": " INT64_FORMAT, token);
	else
		appendStringInfoString(&payload, ", \"token\": null");
	if (holder != NULL)
	{
		appendStringInfoString(&payload, ", \"holder\": ");
		escape_json(&payload, holder);
	}
	appendStringInfoChar(&payload, '}');

	session_notify(session, payload.data);
	pfree(payload.data);
}
