/*
 * Which session a connection has.
 *
 * Invariants:
 * - A session has at most one open connection.
 * - Only a session that came through this door can be resumed, and only with its password.
 */
#ifndef COORD_GREETING_H
#define COORD_GREETING_H

#include "zookeeper/connection.h"
#include "zookeeper/writer.h"

/* Resumes a session, which needs a transaction, or leaves the connection queued for a new one. */
extern void greeting_resume(Connection *connection, const Handshake *handshake);
extern void greeting_ask_for_session(Connection *connection, const Handshake *handshake);

/* Takes from the handshake what a new session needs. */
extern void greeting_agree_on_terms(Connection *connection, const Handshake *handshake);

/* Of those that have a connection. */
extern long greeting_count_sessions(void);

/* Answers the handshake. */
extern void greeting_welcome(Connection *connection, const Grant *grant);

/* The client was heard from. Closes the connection if its session is over. */
extern void greeting_renew(Connection *connection);

/* Before the connection is freed. */
extern void greeting_forget(Connection *connection);

#endif
