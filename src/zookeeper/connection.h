/*
 * A client's connection, in the listener: its buffers, and whose turn it is to act on it.
 *
 * Invariants:
 * - Input is read, and requests are served, only while the buffers are short. A client that does
 *	 not read its replies thus ends up unheard, and its session expires.
 * - Buffers grow with the bytes that have come, never with a length that a frame claims. An idle
 *	 connection has none.
 * - All connections together stay within coord.zookeeper_client_memory, give or take one reply.
 *	 Where a login is required, those without one make room first.
 * - Closing frees nothing, so it is safe anywhere. A closed connection gets TURN_DEAD, and is
 *	 then freed, once no batch refers to it.
 */
#ifndef COORD_CONNECTION_H
#define COORD_CONNECTION_H

#include "base/caller.h"
#include "base/clock.h"
#include "lib/ilist.h"
#include "lib/stringinfo.h"
#include "zookeeper/decode.h"
#include "zookeeper/sasl.h"
#include "zookeeper/tls.h"

typedef enum Phase
{
	PHASE_GREETING, /* the handshake is not answered yet */
	PHASE_OPEN,
	PHASE_CLOSING, /* the last reply is being sent */
	PHASE_CLOSED
} Phase;

/* What its first request waits for. Each turn has a queue of its connections, oldest first. */
typedef enum Turn
{
	TURN_IDLE,	   /* the client, to send or to read */
	TURN_READY,	   /* the listener */
	TURN_QUEUED,   /* the next batch */
	TURN_WRITER,   /* the outcome of the running batch */
	TURN_PARKED,   /* retry_at */
	TURN_SNAPSHOT, /* the feed, which could not open one */
	TURN_DEAD,	   /* nothing: it is to be freed */
	TURNS
} Turn;

typedef struct Traffic
{
	uint64 received; /* frames */
	uint64 sent;
	uint64 answered; /* requests, which took... */
	Moment total_latency;
	Moment min_latency;
	Moment max_latency;
} Traffic;

typedef struct Connection
{
	dlist_node all_link;
	dlist_node turn_link;
	dlist_node unsettled_link;
	Phase	   phase;
	Turn	   turn;
	bool	   unsettled;	/* connection_settle_all has yet to look at it */
	bool	   input_ended; /* the client has shut down its side */
	bool	   stuck;		/* no request was answered since the last tick */
	bool	   resuming;	/* the client may still be setting its watches again */
	bool	   succeeding;	/* the writer may have requests of the session's last connection */
	bool	   logged_in;	/* a certificate or the users file vouches for the client */
	bool	   certified;	/* a certificate does */
	bool	   promised;	/* its session has an id, but does not exist yet (greeting.h) */
	pgsocket   socket;
	uint32	   polled_for;
	Tls		  *tls; /* NULL on the plain port */

	/* In both, the cursor marks what is done with. */
	StringInfoData input;
	StringInfoData output;
	int			   framed;		   /* where the whole frames in input end */
	int			   requests;	   /* how many of them are not done with */
	int			   pings;		   /* how many of those are pings */
	int			   pings_answered; /* how many of those were answered out of turn */
	int			   first_arrivals; /* how many requests had come by arrived_at */
	size_t		   kept_bytes;	   /* memory for its watches and identities */
	size_t		   charged_bytes;  /* its share of the total */

	Moment arrived_at;
	Moment greeted_at;
	Moment heard_at;
	Moment took_output_at;
	Moment parked_since; /* 0 unless the first request has been parked */
	Moment retry_at;
	Moment linger_until; /* it stays open that long after its last reply */

	int64	   session; /* 0 until it has one */
	char	   password[PASSWORD_BYTES];
	int32	   timeout_ms;
	int64	   zxid; /* the last that it was told */
	Caller	   caller;
	SockAddr   address;
	dlist_head watches;
	int64	   watch_count; /* counting each kind */
	uint64	   last_event;	/* the serial number of the last that it was sent */
	Traffic	   traffic;

	SaslExchange *sasl; /* while one is under way */
} Connection;

extern dlist_head all_connections; /* oldest first */
extern int		  open_connections;
extern Traffic	  all_traffic;

/* Holds connections and all that is theirs. */
extern MemoryContext connection_context;

extern Connection *connection_create(pgsocket socket, const SockAddr *address);

/* Before anything is read from it. */
extern void connection_start_tls(Connection *connection);

/* Whether it must log in, and has not. */
extern bool connection_is_stranger(const Connection *connection);

/* Closes it at once, or when its output is sent. A reason is logged. */
extern void connection_close(Connection *connection, const char *reason);
extern void connection_close_after_output(Connection *connection, const char *reason);

extern void connection_free(Connection *connection);

/* Turns. A closed connection's next turn is always TURN_DEAD. */

extern void		   connection_set_turn(Connection *connection, Turn turn);
extern Connection *connection_first(Turn turn);

/* Has the first request tried again: the longer it has waited or has run in vain, the later. */
extern void connection_park(Connection *connection, int64 wasted_us);

/* Makes ready those whose time has come, and returns when the next one's will. */
extern Moment connection_unpark_due(void);

/* Input, in transfer.c. */

/* Reads from the socket once. Returns whether anything came. */
extern bool connection_receive(Connection *connection);

extern bool connection_input_is_full(const Connection *connection);

/* The whole frames that are not done with; for a four-letter word, that word. */
extern Bytes connection_frames(const Connection *connection);

/* The body of the first of them. */
extern Bytes connection_request(const Connection *connection);

/* Is done with the first. */
extern void connection_finish_request(Connection *connection);

/* Output, in transfer.c. */

extern bool connection_output_is_full(const Connection *connection);

/* Where to append one frame. */
extern StringInfo connection_output(Connection *connection);

/* Sends what can be sent, releases empty buffers and updates what the socket is polled for. */
extern void connection_settle(Connection *connection);

/* The same for all that were marked, as any use of their buffers does. */
extern void connection_unsettle(Connection *connection);
extern void connection_settle_all(void);

/* Memory, in budget.c. */

/* Accounts for its memory, which may close it or others. */
extern void connection_charge(Connection *connection);

/* Gives back its share. */
extern void connection_discharge(Connection *connection);

#endif
