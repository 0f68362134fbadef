/*
 * All that differs between the primary's listener (primary.c) and a standby's (standby.c).
 *
 * A process has one role for life. The rest of the listener is the same in both, and asks which it
 * is in only to say so to a client or in the log.
 */
#ifndef COORD_ROLE_H
#define COORD_ROLE_H

#include "zookeeper/connection.h"

typedef struct ListenerRole
{
	bool read_only;

	/* Starting and ending. */

	void (*enter)(void);
	void (*exit_if_obsolete)(void);

	/* In a transaction. Returns false if the extension is not installed. */
	bool (*attach)(void);

	/* Opens the port. Returns NULL, or why not; then it is called again. */
	const char *(*open)(void);

	/* A round. */

	/* Delivers what has committed. A round is ticking every DEADLINE_TICK_MS. */
	void (*begin_round)(bool latched, bool ticking);

	/* Pushes a snapshot and gives its horizon. Returns whether it may be shown yet. */
	bool (*push_snapshot)(int64 *horizon);

	/* Outside a transaction. Returns when the next round is due, if nothing wakes us. */
	Moment (*end_round)(bool latched);

	/* Sessions. */

	void (*greet)(Connection *connection, const Handshake *handshake);

	/* Those that count towards coord.max_sessions. */
	long (*count_sessions)(void);

	/* Leads to greeting_conclude, at once or later. */
	void (*open_session)(Connection *connection);

	/* These return false if the session is over. */
	bool (*renew_session)(Connection *connection);
	bool (*survives_silence)(Connection *connection);

	/* Answers or queues the first request and returns true, unless it is served from a snapshot. */
	bool (*divert)(Connection *connection, int32 opcode);
} ListenerRole;

extern const ListenerRole primary_role;
extern const ListenerRole standby_role;

/* This process's. */
extern const ListenerRole *listener_role;

#endif
