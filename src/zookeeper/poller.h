/*
 * Waiting for many sockets and the latch.
 *
 * A WaitEventSet cannot drop a socket, so the sockets are in an epoll set of our own, which the
 * WaitEventSet watches as one. Closing a socket removes it.
 */
#ifndef COORD_POLLER_H
#define COORD_POLLER_H

#include "base/clock.h"

#define POLL_READABLE 1
#define POLL_WRITABLE 2
#define POLL_BROKEN 4 /* reported whatever was asked for */

/* Told what a socket is ready for. */
typedef void (*PollHandler)(void *owner, uint32 events);

extern void poller_start(void);

/* polled_for starts as 0, and belongs to the poller. Returns false if the kernel refuses. */
extern bool poller_change(pgsocket socket, uint32 *polled_for, uint32 wanted, void *owner);

/* Waits for a socket, the latch or the moment. Resets the latch, and returns whether it was set. */
extern bool poller_wait(Moment until, PollHandler handle);

#endif
