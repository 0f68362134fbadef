/*
 * What shared memory holds for each database that has the extension, and its worker's duties.
 *
 * All background work is a duty with a moment at which it is next due. Anyone may bring that moment
 * forward. The database's worker runs what is due; when there is no worker, the launcher starts
 * one. So a worker may leave at any time between duties, and nothing polls.
 */
#ifndef COORD_DATABASE_H
#define COORD_DATABASE_H

#include "base/clock.h"
#include "base/tally.h"
#include "lib/ilist.h"
#include "port/atomics.h"
#include "storage/latch.h"
#include "storage/spin.h"

#define MAX_DATABASES 1024
#define INTEREST_BYTES 1536

/* Due duties run in this order. */
typedef enum Duty
{
	DUTY_RECOVER,
	DUTY_DISPATCH,
	DUTY_EXPIRE,
	DUTY_ADOPT,
	DUTY_CLEAN_UP,
	DUTY_LOCKS,
	DUTY_GROUPS,
	DUTY_SWEEP,
	DUTY_TRIM,
	DUTY_COUNT
} Duty;

typedef struct Database
{
	Oid id; /* InvalidOid in a free slot; changes under the directory's lock */

	/* Single words, written by one process at a time and read without a lock. */
	Oid	   installation; /* whose state is loaded, or is being loaded (store_installation) */
	Oid	   loaded;		 /* the same, once that is done */
	bool   recovering;	 /* WAL may be lost, and DUTY_RECOVER has yet to commit */
	Latch *worker;		 /* NULL while there is none */
	uint32 workers_started;
	Moment busy_since;			 /* when the worker began its present duty; 0 between duties */
	int	   failures[DUTY_COUNT]; /* the SQLSTATE with which each duty last ended, or 0 */
	int64  dispatched;			 /* watches have been told of everything up to this position */
	Moment dispatch_rests_until;
	uint8  interest[INTEREST_BYTES]; /* see watch/interest.c */
	Moment attended;				 /* see deadline_attend; 0 while nobody attends */

	pg_atomic_uint64 due[DUTY_COUNT]; /* Moments */
	pg_atomic_uint64 watches;		  /* stored, or added by a transaction that is still open */
	Tallies			 tallies;

	slock_t	   mutex;		   /* guards the rest */
	dlist_head in_flight;	   /* positions drawn and not yet committed, lowest first */
	int64	   last_drawn;	   /* the highest position drawn */
	int64	   last_committed; /* the highest position known to have committed */
	int64	   bytes_logged;   /* ever, up to and including last_drawn */
	int64	   last_awaited;   /* the highest committed position that someone may be waiting for */
} Database;

/* This process's database; NULL before attach_database, and in a standby's backends. */
extern Database *my_database;

extern void database_init(void);

/* Sets my_database, taking a free slot if need be. */
extern void database_join(void);

/* Sets my_database to an empty one that no other process sees. */
extern void database_join_privately(void);

/* The slot of a database, or NULL. */
extern Database *database_find(Oid id);

/* Frees the slot of a database that was dropped, if it had one. */
extern void database_release(Oid id);

/* For the launcher: the slots in use are among the first database_slots_used(). */
extern int		 database_slots_used(void);
extern Database *database_slot(int index);
extern void		 database_set_launcher(Latch *latch);
extern void		 database_wake_launcher(void);

/* Makes a duty of this database due no later than the given moment. */
extern void duty_request(Duty duty, Moment when);
extern void duty_request_in(Database *database, Duty duty, Moment when);
extern void duty_request_at_commit(Duty duty, Moment when);
extern void duty_request_all_in(Database *database); /* at once */

/* For the worker: if the duty is due, clears its moment and returns true. */
extern bool duty_claim(Duty duty, Moment now);

extern Moment duty_next_due(Database *database);

/* Since when this database has had work that is due or unfinished; without any, in the future. */
extern Moment duty_waiting_since(void);

#endif
