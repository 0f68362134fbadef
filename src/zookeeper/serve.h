/* Serving the connections that are ready: each request is answered, or queued for the writer. */
#ifndef COORD_SERVE_H
#define COORD_SERVE_H

#include "zookeeper/connection.h"

/* Stops after a few milliseconds. Resets the current memory context after each request. */
extern void serve_ready(void);

/*
 * After an error: takes back the unfinished reply, and returns the connection that was being
 * served, if any.
 */
extern Connection *serve_abandon(void);

#endif
