/* A connection's input and output: between its socket and whole frames. See connection.h. */
#include "postgres.h"

#include <sys/socket.h>

#include "zookeeper/connection.h"
#include "zookeeper/poller.h"

#define RECEIVE_BYTES (64 * 1024)
#define FULL_BYTES (256 * 1024)

Traffic all_traffic;

static dlist_head unsettled;

static int
unconsumed(const StringInfoData *buffer)
{
	return buffer->len - buffer->cursor;
}

static StringInfo
allocated(StringInfo buffer)
{
	if (buffer->data == NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(connection_context);

		initStringInfo(buffer);
		MemoryContextSwitchTo(outer);
	}
	return buffer;
}

/* Drops what is done with, if that is at least half, and returns how many bytes that was. */
static int
compact(StringInfo buffer)
{
	StringInfoData old = *buffer;

	if (old.data == NULL || old.cursor < unconsumed(&old))
		return 0;
	*buffer = (StringInfoData){0};
	if (unconsumed(&old) > 0)
		appendBinaryStringInfo(allocated(buffer), old.data + old.cursor, unconsumed(&old));
	pfree(old.data);
	return old.cursor;
}

void
connection_unsettle(Connection *connection)
{
	if (!connection->unsettled)
		dlist_push_tail(&unsettled, &connection->unsettled_link);
	connection->unsettled = true;
}

static bool
is_ping(Bytes body)
{
	int32 xid;
	int32 opcode;

	return decode_header(body, &xid, &opcode) && opcode == OP_PING;
}

/* Counts the frames that have become whole. */
static void
find_frames(Connection *connection)
{
	for (;;)
	{
		StringInfo input = &connection->input;
		Bytes	   rest = {input->data + connection->framed, input->len - connection->framed};
		Bytes	   body;
		bool	   first = connection->traffic.received == 0;
		Framing	   framing =
			decode_frame(rest, first ? HANDSHAKE_MAX_BYTES : REQUEST_MAX_BYTES, &body);

		if (framing == FRAME_INCOMPLETE)
			return;
		if (framing == FRAME_BAD_LENGTH && !first)
		{
			connection_close(connection, "a request is longer than 1048575 bytes");
			return;
		}
		if (connection->requests++ == 0)
			connection->arrived_at = clock_now();
		connection->traffic.received++;
		all_traffic.received++;

		/* In place of the first length there may be a four-letter word, which ends the input. */
		if (framing == FRAME_BAD_LENGTH)
		{
			connection->framed += FRAME_PREFIX_BYTES;
			connection->input_ended = true;
			return;
		}
		connection->framed += FRAME_PREFIX_BYTES + (int) body.length;
		connection->pings += !first && is_ping(body);
	}
}

/* After a transfer has failed and set errno. */
static void
close_unless_blocked(Connection *connection)
{
	if (errno != EAGAIN && errno != EINTR)
		connection_close(connection, connection->tls && errno == EPROTO ? tls_problem() : NULL);
}

bool
connection_receive(Connection *connection)
{
	static char chunk[RECEIVE_BYTES];
	ssize_t		length = connection->tls ? tls_receive(connection->tls, chunk, sizeof(chunk))
										 : recv(connection->socket, chunk, sizeof(chunk), 0);
	bool		was_waiting = connection->requests > 0;

	/* Even if nothing came, TLS may have taken memory or have something to send. */
	connection_unsettle(connection);
	if (length < 0)
	{
		close_unless_blocked(connection);
		return false;
	}
	if (length == 0 || (connection->tls && tls_input_has_ended(connection->tls)))
		connection->input_ended = true;
	if (length == 0)
		return false;
	appendBinaryStringInfo(allocated(&connection->input), chunk, (int) length);
	find_frames(connection);
	if (!was_waiting)
		connection->first_arrivals = connection->requests;
	if (connection->turn == TURN_IDLE && connection->requests > 0)
		connection_set_turn(connection, TURN_READY);
	connection_charge(connection);
	return connection->phase != PHASE_CLOSED;
}

bool
connection_input_is_full(const Connection *connection)
{
	/* The first request does not count: however large it is, pings must be heard while it waits. */
	return connection_frames(connection).length - connection_request(connection).length >=
		   FULL_BYTES;
}

Bytes
connection_frames(const Connection *connection)
{
	const StringInfoData *input = &connection->input;

	return (Bytes){input->data + input->cursor, connection->framed - input->cursor};
}

Bytes
connection_request(const Connection *connection)
{
	Bytes body = {NULL, 0};

	decode_frame(connection_frames(connection), REQUEST_MAX_BYTES, &body);
	return body;
}

static void
count_answer(Traffic *traffic, Moment latency)
{
	traffic->min_latency = traffic->answered == 0 ? latency : Min(traffic->min_latency, latency);
	traffic->max_latency = Max(traffic->max_latency, latency);
	traffic->total_latency += latency;
	traffic->answered++;
}

void
connection_finish_request(Connection *connection)
{
	Moment latency = clock_now() - connection->arrived_at;

	count_answer(&connection->traffic, latency);
	count_answer(&all_traffic, latency);
	connection->input.cursor += FRAME_PREFIX_BYTES + (int) connection_request(connection).length;
	connection->requests--;
	connection->parked_since = 0;
	connection->stuck = false;
	if (--connection->first_arrivals == 0)
	{
		connection->first_arrivals = connection->requests;
		connection->arrived_at = connection->heard_at;
	}
	connection_unsettle(connection);
}

bool
connection_output_is_full(const Connection *connection)
{
	return unconsumed(&connection->output) >= FULL_BYTES;
}

StringInfo
connection_output(Connection *connection)
{
	connection->traffic.sent++;
	all_traffic.sent++;
	connection_unsettle(connection);
	return allocated(&connection->output);
}

static void
send_output(Connection *connection)
{
	StringInfo	output = &connection->output;
	const char *bytes = output->data + output->cursor;
	ssize_t		length = connection->tls ? tls_send(connection->tls, bytes, unconsumed(output))
										 : send(connection->socket, bytes, unconsumed(output), 0);

	if (length >= 0)
	{
		output->cursor += (int) length;
		connection->took_output_at = clock_now();
	}
	else
		close_unless_blocked(connection);
}

/* A client that is told of its login may count on its session, so the reply waits for that. */
static bool
has_output_to_send(const Connection *connection)
{
	return unconsumed(&connection->output) > 0 && !(connection->promised && connection->logged_in);
}

static bool
handshake_is_stalled(const Connection *connection)
{
	return connection->tls && connection->phase != PHASE_CLOSED && tls_is_stalled(connection->tls);
}

void
connection_settle(Connection *connection)
{
	bool   finished;
	uint32 wanted = 0;

	if (connection->phase != PHASE_CLOSED && has_output_to_send(connection))
		send_output(connection);
	else if (handshake_is_stalled(connection) && tls_resume(connection->tls) < 0)
		close_unless_blocked(connection);
	finished = connection->phase == PHASE_CLOSING ||
			   (connection->input_ended && connection->requests == 0);
	if (finished && unconsumed(&connection->output) == 0 && clock_now() >= connection->linger_until)
		connection_close(connection, NULL);
	if (connection->phase == PHASE_CLOSED)
		return;

	compact(&connection->output);
	connection->framed -= compact(&connection->input);
	if (!finished && !connection->input_ended && !connection_input_is_full(connection))
		wanted |= POLL_READABLE;
	if (has_output_to_send(connection))
		wanted |= POLL_WRITABLE;
	if (handshake_is_stalled(connection))
		wanted = POLL_WRITABLE;
	if (!poller_change(connection->socket, &connection->polled_for, wanted, connection))
		connection_close(connection, "its socket cannot be polled");
	if (!finished && connection->turn == TURN_IDLE && connection->requests > 0 &&
		!connection_output_is_full(connection))
		connection_set_turn(connection, TURN_READY);
	connection_charge(connection);
}

void
connection_settle_all(void)
{
	while (!dlist_is_empty(&unsettled))
	{
		Connection *connection =
			dlist_container(Connection, unsettled_link, dlist_pop_head_node(&unsettled));

		connection->unsettled = false;
		connection_settle(connection);
	}
	tls_begin_round();
}
