/*
 * One change to a group, made under its exclusive lock.
 *
 * Claims are written as they change. Members are gathered here, so that each is written and told
 * once, however many of its partitions moved. Nothing in a rebalance waits, and it fails only
 * by raising an error for a group that has grown past GROUP_MAX_PARTITIONS.
 */
#ifndef COORD_REBALANCE_H
#define COORD_REBALANCE_H

#include "group/assignor.h"
#include "group/tables.h"
#include "utils/hsearch.h"

/* A member while a rebalance lasts. */
typedef struct Participant
{
	int64  id; /* the hash key */
	Member member;
	int	   position;   /* among the members being planned, or NOBODY */
	bool   changed;	   /* its row must be written */
	bool   reassigned; /* what it owns has changed */
	bool   departed;   /* its row is deleted */
} Participant;

typedef struct Rebalance
{
	Census		  census;
	int64		  number; /* the generation and the epoch of all that changes */
	TimestampTz	  now;
	TimestampTz	  first_deadline; /* of those set here, or 0 */
	HTAB		 *participants;
	List		 *changed;	 /* Participants */
	StoreScan	 *creditors; /* members that are owed partitions; NULL until one is needed */
	Participant	 *creditor;	 /* the latest of them */
	MemoryContext scratch;
} Rebalance;

/* What is allocated from here on is freed by rebalance_finish. */
extern Rebalance *rebalance_begin(int64 group);
extern void		  rebalance_finish(Rebalance *rebalance);

/* The member as this rebalance has left it. The second form spares reading it again. */
extern Participant *participant_get(Rebalance *rebalance, int64 id);
extern Participant *participant_adopt(Rebalance *rebalance, const Member *member);

/*
 * Up to "most" members of a subscription, by their stored loads from the given one on. A close
 * bound skips the index entries that earlier rebalances have left behind.
 */
extern List *participants_by_load(Rebalance *rebalance, int64 subscription, int most, int32 load,
								  bool downwards);

extern void participant_changed(Rebalance *rebalance, Participant *participant);
extern void participant_reassigned(Rebalance *rebalance, Participant *participant);

/* Changes what it is owed, and its load with that. */
extern void participant_owe(Rebalance *rebalance, Participant *participant, int change);

/* A member of the subscription that has been owed a partition since before this rebalance. */
extern Participant *participant_creditor(Rebalance *rebalance, int64 subscription);

/* Returns the time that far from now, and has the worker look at the group then. */
extern TimestampTz rebalance_deadline(Rebalance *rebalance, int64 ms);

#endif
