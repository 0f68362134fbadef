#include "postgres.h"

#include <sys/socket.h>
#include <unistd.h>

#include "utils/memutils.h"
#include "zookeeper/connection.h"
#include "zookeeper/hosts.h"
#include "zookeeper/poller.h"
#include "zookeeper/security.h"
#include "zookeeper/translate.h"
#include "zookeeper/zookeeper.h"

#define RECEIVE_BYTES (64 * 1024)
#define FULL_BYTES (256 * 1024)

#define PARK_MIN_US 1000
#define PARK_MAX_US 20000

dlist_head	  all_connections;
int			  open_connections;
Traffic		  all_traffic;
MemoryContext connection_context;

static dlist_head turns[TURNS];
static dlist_head unsettled;
static Moment	  next_retry = MOMENT_NEVER;
static size_t	  charged_bytes;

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

static void
unsettle(Connection *connection)
{
	if (!connection->unsettled)
		dlist_push_tail(&unsettled, &connection->unsettled_link);
	connection->unsettled = true;
}

Connection *
connection_create(pgsocket socket, const SockAddr *address)
{
	Connection *connection = MemoryContextAllocZero(connection_context, sizeof(Connection));

	connection->socket = socket;
	connection->address = *address;
	connection->caller.address = &connection->address;
	connection->heard_at = clock_now();
	dlist_push_tail(&all_connections, &connection->all_link);
	dlist_push_tail(&turns[TURN_IDLE], &connection->turn_link);
	open_connections++;
	unsettle(connection);
	return connection;
}

void
connection_start_tls(Connection *connection)
{
	if (connection->phase == PHASE_CLOSED)
		return;
	connection->tls = tls_create(connection->socket);
	if (connection->tls == NULL)
		connection_close(connection, "there is no memory for TLS");
}

bool
connection_is_stranger(const Connection *connection)
{
	return !connection->logged_in && security_requires_login();
}

/* At most one a second, so that clients cannot flood the log. */
static void
log_closing(const Connection *connection, const char *reason)
{
	static Moment quiet_until;

	if (reason == NULL || clock_now() < quiet_until)
		return;
	ereport(LOG, errmsg("pg_coord closed the connection of ZooKeeper client %s: %s",
						translate_address(&connection->address), reason));
	quiet_until = clock_after_ms(1000);
}

void
connection_close(Connection *connection, const char *reason)
{
	if (connection->phase == PHASE_CLOSED)
		return;
	log_closing(connection, reason);
	if (connection->tls)
		tls_end(connection->tls);
	close(connection->socket);
	connection->phase = PHASE_CLOSED;
	open_connections--;
	hosts_leave(&connection->address);
	charged_bytes -= connection->charged_bytes;
	if (connection->turn != TURN_WRITER)
		connection_set_turn(connection, TURN_DEAD);
}

void
connection_close_after_output(Connection *connection, const char *reason)
{
	if (connection->phase == PHASE_CLOSED)
		return;
	log_closing(connection, reason);
	connection->phase = PHASE_CLOSING;
	unsettle(connection);
}

void
connection_free(Connection *connection)
{
	dlist_delete(&connection->all_link);
	dlist_delete(&connection->turn_link);
	if (connection->unsettled)
		dlist_delete(&connection->unsettled_link);
	if (connection->input.data)
		pfree(connection->input.data);
	if (connection->output.data)
		pfree(connection->output.data);
	if (connection->tls)
		tls_free(connection->tls);
	sasl_abandon(&connection->sasl);
	list_free_deep(connection->caller.identities);
	pfree(connection);
}

void
connection_set_turn(Connection *connection, Turn turn)
{
	connection->turn = connection->phase == PHASE_CLOSED ? TURN_DEAD : turn;
	dlist_delete(&connection->turn_link);
	dlist_push_tail(&turns[connection->turn], &connection->turn_link);
	if (connection->turn == TURN_IDLE)
		unsettle(connection);
}

Connection *
connection_first(Turn turn)
{
	return dlist_is_empty(&turns[turn]) ? NULL
										: dlist_head_element(Connection, turn_link, &turns[turn]);
}

void
connection_park(Connection *connection)
{
	Moment now = clock_now();

	if (connection->parked_since == 0)
		connection->parked_since = now;
	connection->retry_at = now + Min(PARK_MIN_US + now - connection->parked_since, PARK_MAX_US);
	next_retry = Min(next_retry, connection->retry_at);
	connection_set_turn(connection, TURN_PARKED);
}

Moment
connection_unpark_due(void)
{
	Moment			   now = clock_now();
	dlist_mutable_iter iter;

	if (now < next_retry)
		return next_retry;
	next_retry = MOMENT_NEVER;
	dlist_foreach_modify (iter, &turns[TURN_PARKED])
	{
		Connection *connection = dlist_container(Connection, turn_link, iter.cur);

		if (connection->retry_at <= now)
			connection_set_turn(connection, TURN_READY);
		else
			next_retry = Min(next_retry, connection->retry_at);
	}
	return next_retry;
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
	unsettle(connection);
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
	unsettle(connection);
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
	unsettle(connection);
	return allocated(&connection->output);
}

static Connection *
greediest(void)
{
	Connection *found = NULL;
	dlist_iter	iter;

	dlist_foreach (iter, &all_connections)
	{
		Connection *connection = dlist_container(Connection, all_link, iter.cur);

		if (connection->phase != PHASE_CLOSED &&
			(found == NULL || connection->charged_bytes > found->charged_bytes))
			found = connection;
	}
	return found;
}

static void
make_room(void)
{
	dlist_iter iter;

	dlist_foreach (iter, &all_connections)
	{
		Connection *connection = dlist_container(Connection, all_link, iter.cur);

		if (charged_bytes > client_memory_bytes() && connection->charged_bytes > 0 &&
			connection_is_stranger(connection))
			connection_close(
				connection,
				"it has not authenticated, and coord.zookeeper_client_memory is used up");
	}
	while (charged_bytes > client_memory_bytes())
		connection_close(greediest(), "it uses most of coord.zookeeper_client_memory");
}

void
connection_charge(Connection *connection)
{
	if (connection->phase == PHASE_CLOSED)
		return;
	charged_bytes -= connection->charged_bytes;
	connection->charged_bytes =
		connection->kept_bytes + connection->input.len + connection->output.len;
	if (connection->tls)
		connection->charged_bytes += tls_bytes(connection->tls);
	charged_bytes += connection->charged_bytes;

	/* Whatever the setting allows, a buffer must stay well short of what cannot be allocated. */
	if (connection->output.len > MaxAllocSize / 2)
		connection_close(connection, "it has more than 512 MB to read");
	if (charged_bytes > client_memory_bytes())
		make_room();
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
