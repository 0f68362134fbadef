/*
 * The listener's role (role.h) on a hot standby: ZooKeeper's read-only mode.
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

/* In the postmaster: whether the server is going to start as a standby. */
extern bool standby_is_expected(void);

#endif
