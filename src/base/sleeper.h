/*
 * Sleeping until something named by a key happens.
 *
 * The order is: listen, check the condition, wait, check again. Keys are hashes, so a wait may end
 * for nothing. Waking costs the same however many sleep on other keys, and takes no lock.
 */
#ifndef COORD_SLEEPER_H
#define COORD_SLEEPER_H

#include "base/clock.h"

/* A function that sleeps pins its caller's snapshot, which holds up pruning in every table. */
#define SLEEP_IN_FUNCTION_MAX_MS 1000

typedef enum SleepKind
{
	SLEEP_ON_LOG,	  /* any commit to the change log; no name */
	SLEEP_ON_NODE,	  /* a path */
	SLEEP_ON_SUBTREE, /* a path */
	SLEEP_ON_SESSION, /* an id: a notice for the session, or its end */
	SLEEP_ON_LOCK,
	SLEEP_ON_PARTITION
} SleepKind;

typedef uint32 SleepKey;

extern void sleeper_init(void);

/* Keys are those of the current database. */
extern SleepKey sleeper_key(SleepKind kind, const void *name, size_t length);

/* From now until sleeper_stop, a wake of the key sets this process's latch. An abort stops too. */
extern void sleeper_listen(SleepKey key);
extern void sleeper_stop(void);

/* Returns false on a timeout. Answers cancels, and ends the process if the client is gone. */
extern bool sleeper_wait_for_client(Moment until);

/* A millisecond's pause, for a rare and short wait that leaves the keys listened to alone. */
extern void sleeper_doze(void);

extern bool sleeper_is_listened_to(SleepKey key);

/* Returns whether anyone was listening. */
extern bool sleeper_wake(SleepKey key);
extern void sleeper_wake_at_commit(SleepKey key);

/* Whatever they are listening to. */
extern void sleeper_wake_database(void);

#endif
