#include "postgres.h"

#include "base/counter.h"
#include "session/session.h"
#include "utils/hsearch.h"
#include "zookeeper/encode.h"
#include "zookeeper/greeting.h"
#include "zookeeper/standby.h"
#include "zookeeper/translate.h"
#include "zookeeper/zookeeper.h"

typedef struct Attachment
{
	int64		session;
	Connection *connection;
} Attachment;

static HTAB *
attachments(void)
{
	static HTAB *table;

	if (table == NULL)
		table = hash_create("sessions of connections", 256,
							&(HASHCTL){.keysize = sizeof(int64), .entrysize = sizeof(Attachment)},
							HASH_ELEM | HASH_BLOBS);
	return table;
}

static void
answer_handshake(Connection *connection, const Grant *grant, int32 timeout_ms)
{
	Handshake granted;

	decode_handshake(connection_request(connection), &granted);
	granted.timeout_ms = timeout_ms;
	granted.read_only = on_standby;
	granted.session = grant->session;
	granted.password = (Bytes){grant->password, PASSWORD_BYTES};
	encode_welcome(connection_output(connection), &granted);
	connection_finish_request(connection);
}

void
greeting_welcome(Connection *connection, const Grant *grant)
{
	bool		found;
	Attachment *attachment = hash_search(attachments(), &grant->session, HASH_ENTER, &found);

	if (found)
		connection_close(attachment->connection, NULL);
	attachment->connection = connection;
	connection->session = grant->session;
	connection->phase = PHASE_OPEN;
	connection->heard_at = clock_now();
	answer_handshake(connection, grant, connection->timeout_ms);
}

void
greeting_forget(Connection *connection)
{
	Attachment *attachment = hash_search(attachments(), &connection->session, HASH_FIND, NULL);

	if (attachment != NULL && attachment->connection == connection)
		hash_search(attachments(), &connection->session, HASH_REMOVE, NULL);
}

long
greeting_count_sessions(void)
{
	return hash_get_num_entries(attachments());
}

/* Such a client has seen a state that we do not have, so it had better try another server. */
static bool
refuse_if_ahead(Connection *connection, const Handshake *handshake)
{
	if (handshake->last_zxid <= 0 || handshake->last_zxid < counter_next())
		return false;
	connection_close(connection, "it has seen a higher zxid than this server's");
	return true;
}

void
greeting_agree_on_terms(Connection *connection, const Handshake *handshake)
{
	connection->timeout_ms = Min(Max(handshake->timeout_ms, setting_zookeeper_min_timeout_ms),
								 setting_zookeeper_max_timeout_ms);

	/* A client that comes from a standby brings its watches into a new session. */
	connection->zxid = handshake->last_zxid;
	connection->resuming = handshake->last_zxid > 0;
}

void
greeting_ask_for_session(Connection *connection, const Handshake *handshake)
{
	if (refuse_if_ahead(connection, handshake))
		return;
	greeting_agree_on_terms(connection, handshake);
	connection_set_turn(connection, TURN_QUEUED);
}

/* Takes the same time wherever the two differ. */
static bool
is_password_of(const Session *session, Bytes password)
{
	const char *expected = translate_password(session);
	int			difference = 0;

	if (password.length != PASSWORD_BYTES)
		return false;
	for (int i = 0; i < PASSWORD_BYTES; i++)
		difference |= expected[i] ^ password.start[i];
	return difference == 0;
}

void
greeting_resume(Connection *connection, const Handshake *handshake)
{
	Session		session;
	Grant		grant = {0};
	CoordResult result = RESULT_SESSION_EXPIRED;

	if (refuse_if_ahead(connection, handshake))
		return;
	if (session_find(handshake->session, &session) && !OidIsValid(session.owner) &&
		is_password_of(&session, handshake->password))
		result = session_renew(&connection->caller, session.id);

	if (result == RESULT_WOULD_BLOCK)
		connection_park(connection);
	else if (result != RESULT_OK)
	{
		answer_handshake(connection, &grant, 0);
		connection_close_after_output(connection, NULL);
	}
	else
	{
		grant.session = session.id;
		memcpy(grant.password, handshake->password.start, PASSWORD_BYTES);
		connection->timeout_ms = session.timeout_ms;
		connection->zxid = handshake->last_zxid;
		connection->resuming = true;
		connection->succeeding = true;
		greeting_welcome(connection, &grant);
	}
}

void
greeting_renew(Connection *connection)
{
	if (connection->phase != PHASE_OPEN)
		return;
	connection->heard_at = clock_now();

	/* The session may be over because the running batch has closed it, and then a reply is due. */
	if (!on_standby && session_renew(&connection->caller, connection->session) != RESULT_OK &&
		connection->turn != TURN_WRITER)
		connection_close(connection, NULL);
}
