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

/* As registered: "expiring sessions", for example. */
extern const char *worker_activity(Duty duty);

/* What the launcher and the workers need of the layers above them. */
typedef struct WorkerHooks
{
	/* Starts the transaction of each duty. Returns false if the extension is not installed. */
	bool (*attach)(void);

	/* Shows that the server is running. Returns by when it must be called again. */
	Moment (*tick)(void);

	/* Whether this worker has loaded so much that it should stay even when it is idle. */
	bool (*is_worth_keeping)(void);
} WorkerHooks;

extern WorkerHooks worker_hooks;

extern void launcher_init(void);

/* Whether some database is waiting for a worker slot. */
extern bool launcher_is_short_of_slots(void);

/* A database was made, perhaps from a template that has the extension, or was dropped. */
extern void launcher_note_databases_changed(void);

#endif
