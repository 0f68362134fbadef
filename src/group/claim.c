#include "postgres.h"

#include "group/claim.h"
#include "miscadmin.h"

StoreScan *
claims_targeted_at(const Participant *target)
{
	return store_scan(&claim_table, "claim_by_target", &(Claim){.target = target->id}, 1, NULL);
}

int
claim_position(Rebalance *rebalance, const Claim *claim)
{
	int position = claim->target ? participant_get(rebalance, claim->target)->position : NOBODY;

	if (position != NOBODY || claim->pooled)
		return position;
	return participant_get(rebalance, claim->owner)->position;
}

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
	claim->pooled = false;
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
	Participant *owner = participant_get(rebalance, claim->owner);

	participant_reassigned(rebalance, owner);
	if (claim->pooled)
	{
		Participant *creditor = participant_creditor(rebalance, owner->member.subscription);

		participant_owe(rebalance, creditor, -1);
		set_target(rebalance, claim, creditor);
	}
	if (claim->target == 0)
		store_delete(&claim_table, claim);
	else
	{
		pass_to_target(rebalance, claim);
		store_update(&claim_table, claim);
	}
}

/* Whether it may be at work on its partitions. */
static bool
is_present(const Participant *owner)
{
	return !owner->departed && owner->member.session != 0;
}

/* A change from one successor to another is no news to the owner, and gives it no more time. */
static void
update_revocation(Rebalance *rebalance, Claim *claim, Participant *owner)
{
	bool revoking = claim->target != claim->owner;

	if (revoking != (claim->revoke_by != 0))
	{
		claim->revoke_by =
			revoking ? rebalance_deadline(rebalance, owner->member.revoke_timeout_ms) : 0;
		participant_reassigned(rebalance, owner);
	}
	store_update(&claim_table, claim);
}

void
claim_retarget(Rebalance *rebalance, Claim *claim, Participant *target)
{
	Participant *owner = participant_get(rebalance, claim->owner);

	set_target(rebalance, claim, target);
	if (is_present(owner))
		update_revocation(rebalance, claim, owner);
	else
		claim_hand_over(rebalance, claim);
}

void
claim_pool(Rebalance *rebalance, Claim *claim, Participant *creditor)
{
	Participant *owner = participant_get(rebalance, claim->owner);

	if (!is_present(owner))
	{
		claim_retarget(rebalance, claim, creditor);
		return;
	}
	set_target(rebalance, claim, NULL);
	claim->pooled = true;
	participant_owe(rebalance, creditor, 1);
	update_revocation(rebalance, claim, owner);
}

int
claims_drop_topic(Rebalance *rebalance, int64 topic, bool *pooled)
{
	Claim	   claim = {.group = rebalance->census.group, .topic = topic};
	StoreScan *scan = store_scan(&claim_table, NULL, &claim, 2, NULL);
	int		   counted = 0;

	*pooled = false;
	while (store_scan_next(scan, &claim))
	{
		counted += claim.target != 0 || claim.pooled;
		*pooled |= claim.pooled;
		set_target(rebalance, &claim, NULL);
		claim_hand_over(rebalance, &claim);
	}
	store_scan_end(scan);
	return counted;
}
