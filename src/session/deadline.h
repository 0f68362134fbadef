/*
 * The state of every session of the server, in shared memory, so that a heartbeat writes nothing.
 *
 * Once a database is attached this table decides: a session that is not in it does not exist.
 * Functions act on the sessions of my_database unless they say otherwise.
 */
#ifndef COORD_DEADLINE_H
#define COORD_DEADLINE_H

#include "session/session.h"

/* How often deadline_tick is called while there are sessions. */
#define DEADLINE_TICK_MS 100

/* A session only moves down this list. */
typedef enum SessionState
{
	SESSION_OPENING, /* its transaction has yet to commit */
	SESSION_LIVE,
	SESSION_EXPIRING,
	SESSION_EXPIRED
} SessionState;

typedef struct Deadline
{
	Moment		   at;		/* MOMENT_NEVER without a timeout, and until the session is live */
	Moment		   release; /* once it has a tombstone: when what it held may go */
	SessionState   state;
	int32		   timeout_ms;
	Oid			   owner;
	int32		   pid;		 /* as in Session */
	int32		   closer;	 /* the process whose open transaction has closed it, or 0 */
	bool		   listened; /* someone may know the channel's name */
	SessionChannel channel;
} Deadline;

extern void deadline_init(void);

/* The one that this process sees. Another's open transaction may have replaced it. */
extern void deadline_use_installation(Oid installation);

/* Leaves a session that is there already alone. Returns false if the table is full. */
extern bool deadline_add(const Session *session, SessionState state);
extern void deadline_remove(int64 id);

/* Copies the session's state. Returns false if there is no such session. */
extern bool deadline_read(int64 id, Deadline *deadline);

/* The same, but first gives it its full timeout again, if it has that owner and has not ended. */
extern bool deadline_renew(int64 id, Oid owner, Deadline *deadline);

/* Becoming live starts the timeout. */
extern void deadline_advance(int64 id, SessionState state);
extern void deadline_set_closer(int64 id, int32 pid);
extern void deadline_set_listened(int64 id);
extern void deadline_set_release(int64 id, Moment release);

/* Makes the sessions that end with this process expiring. */
extern void deadline_disconnect(void);

/*
 * Gives up to max sessions that are expiring, making those so whose deadline has passed. Returns
 * how many, and in *next the earliest deadline of the others.
 */
extern int deadline_take_due(int64 *ids, int max, Moment *next);

/* Removes the sessions of a dropped installation, or with InvalidOid of a dropped database. */
extern void deadline_forget(Oid database, Oid installation);

/*
 * Time in which none of our processes ran is time in which no heartbeat could be served. The
 * launcher and the workers all tick, and a long gap between ticks is given back to every session
 * of the server. Returns when the next tick is due: never, while there are no sessions.
 */
extern Moment deadline_tick(void);

/*
 * Sessions without an owner are renewed by one process on behalf of their clients. It calls this
 * every DEADLINE_TICK_MS. For those sessions time stands still while it is late, or is restarting.
 */
extern void deadline_attend(void);

/* The sessions of the whole server. */
extern long deadline_count(void);

#endif
