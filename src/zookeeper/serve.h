/* Serving the connections that are ready: each request is answered, or queued for the writer. */
#ifndef COORD_SERVE_H
#define COORD_SERVE_H

#include "zookeeper/connection.h"

/* Stops after a few milliseconds. Resets the current memory context after each request. */
extern void serve_ready(void);

/*
 * Gives the connection that is being served the round's snapshot. Returns false if it has to wait
 * for one, or was closed by the events that came first.
 */
extern bool serve_prepare_to_read(Connection *connection);

/* The same, but content with a transaction while the standby is away: sessions must outlast it. */
extern bool serve_prepare_to_greet(Connection *connection);

/*
 * After an error: takes back the unfinished reply, and returns the connection that was being
 * served, if any.
 */
extern Connection *serve_abandon(void);

#endif
