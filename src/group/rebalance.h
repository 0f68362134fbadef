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
	int	   position;   /* in the assignor's roster, or NOBODY */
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

/* claim.c: how partitions change hands. */

/*
 * Those that have not reached the member yet come first, since moving them disturbs nobody. The
 * rest go by partition before topic, so that each topic is spread over the members.
 */
extern StoreScan *claims_targeted_at(const Participant *target);

/* Where an assignor should think the partition is: with its owner if its target has gone. */
extern int claim_position(Rebalance *rebalance, const Claim *claim);

/* For a partition that has no claim, whose key is filled in. */
extern void claim_grant(Rebalance *rebalance, Claim *claim, Participant *owner);

/* target may be NULL. An owner that has a session is asked to let go; any other loses it now. */
extern void claim_retarget(Rebalance *rebalance, Claim *claim, Participant *target);

/*
 * Takes it from its target for the creditor. While its owner has yet to let go, the claim is only
 * pooled and the creditor owed one, so that later joins can share the debt without writing claims.
 */
extern void claim_pool(Rebalance *rebalance, Claim *claim, Participant *creditor);

/* Gives a partition to its successor with a new epoch, or ends the claim if it has none. */
extern void claim_hand_over(Rebalance *rebalance, Claim *claim);

/* Returns how many of them the census counted, and says whether any was pooled. */
extern int claims_drop_topic(Rebalance *rebalance, int64 topic, bool *pooled);

#endif
