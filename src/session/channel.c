/* Telling a session something: on its NOTIFY channel, and by waking its sleepers. */
#include "postgres.h"

#include "compat.h"
#include "log/changelog.h"
#include "session/deadline.h"
#include "session/internal.h"
#include "utils/builtins.h"

#define CHANNEL_PREFIX "coord_"

SleepKey
session_sleep_key(int64 id)
{
	return sleeper_key(SLEEP_ON_SESSION, &id, sizeof(id));
}

void
session_notify(int64 id, const char *payload)
{
	changelog_append(&(Record){.kind = RECORD_NOTICE, .number = id, .text = payload});
	sleeper_wake_at_commit(session_sleep_key(id));
}

void
session_announce_end(int64 id)
{
	Record	 record = {.kind = RECORD_SESSION_ENDED, .number = id};
	Deadline deadline;

	/* The channel travels with the record, since the session may be gone before it is read. */
	if (deadline_read(id, &deadline) && OidIsValid(deadline.owner))
	{
		record.data = (const char *) &deadline.channel;
		record.data_length = sizeof(deadline.channel);
	}
	changelog_append(&record);
	sleeper_wake_at_commit(session_sleep_key(id));
}

SessionChannel
session_channel(const Session *session)
{
	SessionChannel channel;

	memcpy(&channel, VARDATA_ANY(store_bytes(session->secret)), sizeof(channel));
	return channel;
}

char *
session_channel_name(const SessionChannel *channel)
{
	char *name = palloc0(sizeof(CHANNEL_PREFIX) + 2 * sizeof(channel->bytes));

	hex_encode((const char *) channel->bytes, sizeof(channel->bytes), stpcpy(name, CHANNEL_PREFIX));
	return name;
}
