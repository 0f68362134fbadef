/* Answering a connection's first request. */
#ifndef COORD_REPLY_H
#define COORD_REPLY_H

#include "zookeeper/connection.h"

typedef struct Reply
{
	StringInfo out; /* for the body */
	int32	   opcode;
	int		   frame; /* offsets in out */
	int		   body;
} Reply;

extern Reply reply_begin(Connection *connection);

/* A failure has no body, except that of SASL. Closes the connection if the reply ends it. */
extern void reply_end(Connection *connection, const Reply *reply, Status status);

/* Answers the first request, which is a ping. */
extern void reply_to_ping(Connection *connection);

/* Answers the pings that wait behind other requests. */
extern void reply_to_waiting_pings(Connection *connection);

#endif
