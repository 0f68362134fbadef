/* How many open connections each client address has. */
#ifndef COORD_HOSTS_H
#define COORD_HOSTS_H

#include "libpq/pqcomm.h"

/* Counts a new connection, even one too many. Returns whether the limit allows it. */
extern bool hosts_enter(const SockAddr *address);

/* Once for each that was counted. */
extern void hosts_leave(const SockAddr *address);

#endif
