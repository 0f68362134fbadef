/* A connection's life, and its turns. */
#include "postgres.h"

#include <unistd.h>

#include "zookeeper/connection.h"
#include "zookeeper/hosts.h"
#include "zookeeper/security.h"
#include "zookeeper/translate.h"

#define PARK_MIN_US 1000
#define PARK_MAX_US 20000

/* So a large request that keeps being undone takes no more than a tenth of the writer's time. */
#define PARK_PER_WASTED 9

dlist_head	  all_connections;
int			  open_connections;
MemoryContext connection_context;

static dlist_head turns[TURNS];
static Moment	  next_retry = MOMENT_NEVER;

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
	connection_unsettle(connection);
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
	connection_discharge(connection);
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
	connection_unsettle(connection);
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
		connection_unsettle(connection);
}

Connection *
connection_first(Turn turn)
{
	return dlist_is_empty(&turns[turn]) ? NULL
										: dlist_head_element(Connection, turn_link, &turns[turn]);
}

void
connection_park(Connection *connection, int64 wasted_us)
{
	Moment now = clock_now();
	int64  rest_us;

	if (connection->parked_since == 0)
		connection->parked_since = now;
	rest_us = Min(PARK_MIN_US + now - connection->parked_since, PARK_MAX_US);
	connection->retry_at = now + Max(rest_us, wasted_us * PARK_PER_WASTED);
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
