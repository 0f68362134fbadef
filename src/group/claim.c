/*
 * How a partition changes hands.
 *
 *	 no claim	-> owned		somebody subscribes
 *	 owned		-> revoking		its target is no longer its owner
 *	 revoking	-> owned		its owner is its target again, and keeps the epoch;
 *								or its owner lets go, and the target gets a new epoch
 *	 revoking	-> no claim		its owner lets go, and nobody subscribes
 */
#include "postgres.h"

#include "group/rebalance.h"
#include "miscadmin.h"

static void
set_target(Rebalance *rebalance, Claim *claim, Participant *target)
{
	CHECK_FOR_INTERRUPTS();
	if (claim->target != 0)
	{
		Participant *former = participant_get(rebalance, claim->target);

		former->member.load--;
		participant_changed(rebalance, former);
	}
	claim->target = target ? target->id : 0;
	if (target != NULL)
	{
		target->member.load++;
		participant_changed(rebalance, target);
	}
}

static void
pass_to_target(Rebalance *rebalance, Claim *claim)
{
	claim->owner = claim->target;
	claim->epoch = rebalance->number;
	claim->revoke_by = 0;
	participant_reassigned(rebalance, participant_get(rebalance, claim->owner));
}

void
claim_grant(Rebalance *rebalance, Claim *claim, Participant *owner)
{
	set_target(rebalance, claim, owner);
	pass_to_target(rebalance, claim);
	store_insert(&claim_table, claim);
}

void
claim_hand_over(Rebalance *rebalance, Claim *claim)
{
	participant_reassigned(rebalance, participant_get(rebalance, claim->owner));
	if (claim->target == 0)
		store_delete(&claim_table, claim);
	else
	{
		pass_to_target(rebalance, claim);
		store_update(&claim_table, claim);
	}
}

void
claim_retarget(Rebalance *rebalance, Claim *claim, Participant *target)
{
	Participant *owner = participant_get(rebalance, claim->owner);
	bool		 revoking = target != owner;

	set_target(rebalance, claim, target);
	if (owner->departed || owner->member.session == 0)
	{
		claim_hand_over(rebalance, claim);
		return;
	}

	/* A change from one successor to another is no news to the owner, and gives it no more time. */
	if (revoking != (claim->revoke_by != 0))
	{
		claim->revoke_by =
			revoking ? rebalance_deadline(rebalance, owner->member.revoke_timeout_ms) : 0;
		participant_reassigned(rebalance, owner);
	}
	store_update(&claim_table, claim);
}

void
claims_drop_topic(Rebalance *rebalance, int64 topic)
{
	Claim	   claim = {.group = rebalance->census.group, .topic = topic};
	StoreScan *scan = store_scan(&claim_table, NULL, &claim, 2, NULL);

	while (store_scan_next(scan, &claim))
	{
		set_target(rebalance, &claim, NULL);
		claim_hand_over(rebalance, &claim);
	}
	store_scan_end(scan);
}
