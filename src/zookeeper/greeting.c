#include "postgres.h"

#include "base/counter.h"
#include "base/settings.h"
#include "session/session.h"
#include "utils/hsearch.h"
#include "zookeeper/encode.h"
#include "zookeeper/greeting.h"
#include "zookeeper/role.h"
#include "zookeeper/zookeeper.h"

StaticAssertDecl(PASSWORD_BYTES == SESSION_PASSWORD_BYTES, "the protocol fixes its length");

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

/* Without a session, this says that the one asked for has expired. */
static void
answer_handshake(Connection *connection)
{
	Handshake granted;

	decode_handshake(connection_request(connection), &granted);
	granted.timeout_ms = connection->timeout_ms;
	granted.read_only = listener_role->read_only;
	granted.session = connection->session;
	granted.password = (Bytes){connection->password, PASSWORD_BYTES};
	encode_welcome(connection_output(connection), &granted);
	connection_finish_request(connection);
	connection->phase = PHASE_OPEN;
	connection->greeted_at = connection->heard_at = clock_now();
}

static void
attach(Connection *connection)
{
	bool		found;
	Attachment *attachment = hash_search(attachments(), &connection->session, HASH_ENTER, &found);

	if (found)
		connection_close(attachment->connection, NULL);
	attachment->connection = connection;
}

Connection *
greeting_connection_of(int64 session)
{
	Attachment *attachment = hash_search(attachments(), &session, HASH_FIND, NULL);

	return attachment ? attachment->connection : NULL;
}

void
greeting_forget(Connection *connection)
{
	if (greeting_connection_of(connection->session) == connection)
		hash_search(attachments(), &connection->session, HASH_REMOVE, NULL);
}

long
greeting_count_attached(void)
{
	return hash_get_num_entries(attachments());
}

bool
greeting_has_room(void)
{
	return listener_role->count_sessions() < setting_max_sessions;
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
greeting_promise(Connection *connection, const Handshake *handshake, int64 session,
				 const char *password)
{
	connection->promised = true;
	connection->session = session;
	memcpy(connection->password, password, PASSWORD_BYTES);
	connection->timeout_ms = Min(Max(handshake->timeout_ms, setting_zookeeper_min_timeout_ms),
								 setting_zookeeper_max_timeout_ms);

	/* A client that comes from a standby brings its watches into a new session. */
	connection->zxid = handshake->last_zxid;
	connection->resuming = handshake->last_zxid > 0;

	/* A client that is hung up on tries again, but Java's gives up after a broken promise. */
	if (!greeting_has_room())
		greeting_conclude(connection, false);
	else if (connection_is_stranger(connection))
		answer_handshake(connection);
}

bool
greeting_owes_session(const Connection *connection)
{
	return connection->promised &&
		   (connection->phase == PHASE_GREETING || !connection_is_stranger(connection));
}

void
greeting_conclude(Connection *connection, bool opened)
{
	if (!opened)
	{
		connection_close(connection, "no session could be opened; see coord.max_sessions");
		return;
	}
	connection->promised = false;
	attach(connection);
	if (connection->phase == PHASE_GREETING)
		answer_handshake(connection);
}

void
greeting_ask_for_session(Connection *connection, const Handshake *handshake)
{
	char password[PASSWORD_BYTES];

	if (refuse_if_ahead(connection, handshake))
		return;
	if (!pg_strong_random(password, sizeof(password)))
		elog(ERROR, "could not generate a session's password");
	greeting_promise(connection, handshake, counter_next(), password);
}

/* Takes the same time wherever the two differ. */
static bool
is_password_of(const Session *session, Bytes password)
{
	const char *expected = session_password(session);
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
	CoordResult result = RESULT_SESSION_EXPIRED;

	if (refuse_if_ahead(connection, handshake))
		return;
	if (session_find(handshake->session, &session) && !OidIsValid(session.owner) &&
		is_password_of(&session, handshake->password))
		result = session_renew(&connection->caller, session.id);

	if (result == RESULT_WOULD_BLOCK)
		connection_park(connection, 0);
	else if (result != RESULT_OK)
	{
		answer_handshake(connection);
		connection_close_after_output(connection, NULL);
	}
	else
	{
		connection->session = session.id;
		memcpy(connection->password, handshake->password.start, PASSWORD_BYTES);
		connection->timeout_ms = session.timeout_ms;
		connection->zxid = handshake->last_zxid;
		connection->resuming = true;
		connection->succeeding = true;
		attach(connection);
		answer_handshake(connection);
	}
}

void
greeting_renew(Connection *connection)
{
	if (connection->phase != PHASE_OPEN)
		return;
	connection->heard_at = clock_now();
	if (connection->promised)
		return;

	/* The session may be over because the running batch has closed it, and then a reply is due. */
	if (!listener_role->renew_session(connection) && connection->turn != TURN_WRITER)
		connection_close(connection, NULL);
}
