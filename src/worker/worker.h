/* The launcher, and the worker of each database. */
#ifndef COORD_WORKER_H
#define COORD_WORKER_H

#include "base/database.h"

/*
 * Does one bounded batch of a duty, inside a transaction that commits when it returns, and says
 * when the duty is next due. It must not wait for a row. After an error it is run again shortly.
 * Every duty is due when the server starts.
 */
typedef Moment (*DutyRunner)(void);

extern void worker_register_duty(Duty duty, const char *activity, DutyRunner run);

extern void launcher_init(void);

/* Whether some database is waiting for a worker slot. */
extern bool launcher_is_short_of_slots(void);

/* Has the launcher look again for databases that came or went, once this transaction ends. */
extern void launcher_rescan_at_commit(void);

#endif
