#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "zookeeper/batch.h"
#include "zookeeper/catchup.h"
#include "zookeeper/encode.h"
#include "zookeeper/feed.h"
#include "zookeeper/greeting.h"
#include "zookeeper/login.h"
#include "zookeeper/reads.h"
#include "zookeeper/reply.h"
#include "zookeeper/role.h"
#include "zookeeper/serve.h"
#include "zookeeper/watches.h"
#include "zookeeper/words.h"

/* Then the sockets are looked at again. Whoever was cut short goes to the back of the queue. */
#define ROUND_MAX_MS 5

/* Large replies go while the processor's cache has them, and before a round's add up. */
#define SEND_AT_ONCE_BYTES (16 * 1024)

/* Who is being served, and how long its output was before. */
static Connection *serving;
static int		   served_from;

bool
serve_prepare_to_read(Connection *connection)
{
	/* Opening the snapshot sends events, which are no part of this request. */
	serving = NULL;
	connection->caller.snapshot = feed_open();
	if (connection->caller.snapshot == NULL)
		connection_set_turn(connection, TURN_SNAPSHOT);
	serving = connection;
	served_from = connection->output.len;
	return connection->turn == TURN_READY;
}

bool
serve_prepare_to_greet(Connection *connection)
{
	if (!serve_prepare_to_read(connection) && connection->turn == TURN_SNAPSHOT &&
		feed_awaits_standby())
		connection_set_turn(connection, TURN_READY);
	return connection->turn == TURN_READY;
}

static void
serve_greeting(Connection *connection)
{
	Bytes		frames = connection_frames(connection);
	const Word *word = words_find(frames);
	Bytes		body;
	Handshake	handshake;

	login_by_certificate(connection);
	if (word != NULL)
	{
		if (word->reads && !serve_prepare_to_greet(connection))
			return;
		words_answer(word, connection);
		connection_close_after_output(connection, NULL);
	}
	else if (decode_frame(frames, HANDSHAKE_MAX_BYTES, &body) != FRAME_COMPLETE ||
			 !decode_handshake(body, &handshake))
		connection_close(connection, "it sent neither a handshake nor a known four-letter word");
	else
		listener_role->greet(connection, &handshake);
}

static bool
sets_watches(int32 opcode)
{
	return opcode == OP_SET_WATCHES || opcode == OP_SET_WATCHES2;
}

static Status
answer(Connection *connection, const Request *request, StringInfo out)
{
	if (reads_include(request->opcode))
		return reads_run(connection, request, out);
	switch (request->opcode)
	{
		case OP_SET_WATCHES:
		case OP_SET_WATCHES2:
			return ZK_OK;
		case OP_ADD_WATCH:
			return watches_add(connection, request, out);
		case OP_CHECK_WATCHES:
		case OP_REMOVE_WATCHES:
			return watches_check(connection, request, request->opcode == OP_REMOVE_WATCHES);
		case OP_SYNC:
			encode_bytes(out, request->path);
			return ZK_OK;
		case OP_AUTH:
			return login_by_auth(connection, request);
		case OP_WHO_AM_I:
			return login_identities(connection, out);
		case OP_RECONFIG:
			return ZK_RECONFIG_DISABLED;
		case OP_SASL:
			return login_by_sasl(connection, request, out);
		default:
			return ZK_UNIMPLEMENTED;
	}
}

/* What the session's earlier connection sent must not take effect after anything of this one. */
static bool
awaits_predecessor(Connection *connection)
{
	if (connection->succeeding)
		connection->succeeding = batch_includes(connection->session);
	return connection->succeeding;
}

static void
serve_request(Connection *connection)
{
	Bytes	body = connection_request(connection);
	Request request;
	Reply	reply;
	bool	has_header = decode_header(body, &request.xid, &request.opcode);

	if (has_header && login_refuses(connection, request.opcode))
		return;
	if (has_header && request.opcode == OP_PING)
		reply_to_ping(connection);
	else if (awaits_predecessor(connection))
		connection_park(connection, 0);
	else if (has_header && listener_role->divert(connection, request.opcode))
		return;
	else if (!decode_request(body, &request))
		connection_close_after_output(connection, "a request is malformed");
	else if (serve_prepare_to_read(connection))
	{
		if (sets_watches(request.opcode))
			catchup_run(connection, &request);
		reply = reply_begin(connection);
		reply_end(connection, &reply, answer(connection, &request, reply.out));
	}
}

static bool
has_work(const Connection *connection)
{
	return connection->phase < PHASE_CLOSING &&
		   (greeting_owes_session(connection) ||
			(connection->requests > 0 && !connection_output_is_full(connection)));
}

static void
serve_connection(Connection *connection, Moment stop_at)
{
	while (connection->turn == TURN_READY && has_work(connection) && clock_now() < stop_at)
	{
		CHECK_FOR_INTERRUPTS();
		serving = connection;
		served_from = connection->output.len;
		if (greeting_owes_session(connection))
			listener_role->open_session(connection);
		else if (connection->phase == PHASE_GREETING)
			serve_greeting(connection);
		else
			serve_request(connection);
		serving = NULL;
		MemoryContextReset(CurrentMemoryContext);
	}
	if (connection->turn == TURN_READY)
		connection_set_turn(connection, has_work(connection) ? TURN_READY : TURN_IDLE);

	if (connection->output.len >= SEND_AT_ONCE_BYTES)
		connection_settle(connection);
	connection_charge(connection);
}

void
serve_ready(void)
{
	Moment stop_at = clock_after_ms(ROUND_MAX_MS);

	while (connection_first(TURN_READY) && clock_now() < stop_at)
		serve_connection(connection_first(TURN_READY), stop_at);
}

Connection *
serve_abandon(void)
{
	Connection *connection = serving;

	if (connection != NULL)
		connection->output.len = served_from;
	serving = NULL;
	return connection;
}
