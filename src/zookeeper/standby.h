/*
 * ZooKeeper's read-only mode, on a hot standby.
 *
 * A server that starts as a standby runs a listener of its own, with the same loop and no writer.
 * That process ends at the promotion, so the primary's listener inherits nothing but the port.
 *
 * Invariants:
 * - Only a client that has asked for read-only mode is served.
 * - Nothing is said about a real session. Only the primary knows whether one is alive, and only
 *	 there does a ping keep it so.
 * - A session here is local: it holds nothing and ends with its connection. Its id is negative,
 *	 which no real one is.
 * - No snapshot that was taken after the promotion is used.
 * - Between rounds there is no snapshot, lock or pin for replay to wait for.
 */
#ifndef COORD_STANDBY_H
#define COORD_STANDBY_H

#include "zookeeper/connection.h"

/* Whether this process is the standby's listener. */
extern bool on_standby;

/* In the postmaster: whether the server is going to start as a standby. */
extern bool standby_is_expected(void);

/* First thing in either listener. The primary's tells the standby's to give up the port. */
extern void standby_take_role(bool standby);

/* Does nothing in the primary's listener. */
extern void standby_exit_if_promoted(void);

/* In place of attach_database. */
extern bool standby_attach(void);

/* In place of feed_deliver. */
extern void standby_deliver(void);

/* When to look for replayed changes; MOMENT_NEVER if nobody waits for any. */
extern Moment standby_next_poll(void);

/* The horizon of a snapshot that was just taken. Brings changelog_last_drawn up to date too. */
extern int64 standby_horizon(Snapshot snapshot);

/* Whether the handshake is one for a standby. Needs no transaction. */
extern bool standby_admits(const Handshake *handshake);

/* Promises a local session, or closes the connection. Needs the round's snapshot. */
extern void standby_greet(Connection *connection, const Handshake *handshake);

/* Whether the request is one that only the primary serves, and its answer here. */
extern bool standby_intercepts(int32 opcode);
extern void standby_answer(Connection *connection);

#endif
