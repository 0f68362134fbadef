/*
 * How a partition changes hands.
 *
 *	 no claim	-> owned		somebody subscribes
 *	 owned		-> revoking		its target is no longer its owner
 *	 revoking	-> owned		its owner is its target again, and keeps the epoch;
 *								or its owner lets go, and its successor gets a new epoch
 *	 revoking	-> no claim		its owner lets go, and nobody subscribes
 *
 * The successor is the target or, for a pooled claim, any member that is owed a partition.
 */
#ifndef COORD_CLAIM_H
#define COORD_CLAIM_H

#include "group/rebalance.h"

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
