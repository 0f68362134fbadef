/* Keeping all connections within coord.zookeeper_client_memory. See connection.h. */
#include "postgres.h"

#include "utils/memutils.h"
#include "zookeeper/connection.h"
#include "zookeeper/zookeeper.h"

/* Of the connections that are not closed. */
static size_t charged_bytes;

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
connection_discharge(Connection *connection)
{
	charged_bytes -= connection->charged_bytes;
	connection->charged_bytes = 0;
}

void
connection_charge(Connection *connection)
{
	if (connection->phase == PHASE_CLOSED)
		return;
	connection_discharge(connection);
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
