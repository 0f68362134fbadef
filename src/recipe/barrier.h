/*
 * Barriers.
 *
 * Each session that has arrived has the ephemeral child arrival-<session>. The arrival that
 * completes the party adds the lasting child "open", which keeps the barrier open and its container
 * in place. Every child holds the number of parties as text. All of it happens with the barrier's
 * node locked, so exactly one arrival opens it.
 */
#ifndef COORD_BARRIER_H
#define COORD_BARRIER_H

#include "base/caller.h"
#include "base/result.h"

/* After a failure the caller must roll back. */
extern CoordResult barrier_arrive(Caller *caller, const char *path, int64 session, int32 parties,
								  bool *open);

#endif
