/*
 * Which session a connection has.
 *
 * Invariants:
 * - A session has at most one open connection.
 * - Only a session that came through this door can be resumed, and only with its password.
 * - A stranger uses up no session. The protocol has the handshake answered before the login, so it
 *	 is only promised one: an id and a password, which are forgotten with its connection. The
 *	 session is opened at the login, before that is answered and before any further request.
 */
#ifndef COORD_GREETING_H
#define COORD_GREETING_H

#include "zookeeper/connection.h"

/* Answer a handshake. Resuming needs a transaction. */
extern void greeting_resume(Connection *connection, const Handshake *handshake);
extern void greeting_ask_for_session(Connection *connection, const Handshake *handshake);

/* Promises it that session. */
extern void greeting_promise(Connection *connection, const Handshake *handshake, int64 session,
							 const char *password);

/* Whether the promised session is to be opened now. */
extern bool greeting_owes_session(const Connection *connection);

/* Whether coord.max_sessions allows another. */
extern bool greeting_has_room(void);

/* The promised session has been opened, or cannot be. */
extern void greeting_conclude(Connection *connection, bool opened);

/* The client was heard from. Closes the connection if its session is over. */
extern void greeting_renew(Connection *connection);

/* How many sessions have a connection. */
extern long greeting_count_attached(void);

/* The session's latest connection, or NULL. */
extern Connection *greeting_connection_of(int64 session);

/* Before the connection is freed. */
extern void greeting_forget(Connection *connection);

#endif
