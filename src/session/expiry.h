/* The end of sessions that nobody closes: first a tombstone, then the release of what they held. */
#ifndef COORD_EXPIRY_H
#define COORD_EXPIRY_H

#include "base/clock.h"
#include "utils/snapshot.h"

/*
 * Whether a session that still holds something has expired. Works on a standby too. snapshot may be
 * NULL for the latest.
 */
extern bool expiry_has_tombstone(int64 id, Snapshot snapshot);

/* For attach_database: gives each stored session its full timeout, unless it had ended. */
extern void expiry_load(void);

/* DUTY_EXPIRE: writes the tombstones of sessions whose deadline has passed. */
extern Moment expiry_run(void);

/* DUTY_CLEAN_UP: releases what sessions with a tombstone held. */
extern Moment expiry_clean_up(void);

/*
 * For the worker after a failover: ends every session now, and releases what each held after its
 * timeout, by when its client must have noticed.
 */
extern void expiry_end_all(void);

/* For the worker: has what a session holds released, if there is no such session. */
extern void expiry_adopt_if_unknown(int64 id);

#endif
