/* Removing members that have overrun a deadline: to release a partition, or to be succeeded. */
#include "postgres.h"

#include "base/blocker.h"
#include "group/member.h"
#include "utils/timestamp.h"

/* One removal may plan a whole group. Groups stay locked, and other duties wait, until the last. */
#define OVERDUE_BATCH_MS 10
#define OVERDUE_PATIENCE_MS 100
#define OVERDUE_RETRY_MS 50

/* One pass of the worker over what is overdue. */
typedef struct Round
{
	Caller		caller;
	TimestampTz now;
	Moment		batch_end;
	bool		removed_any;
	List	   *held_up; /* Members */
	Moment		next;
} Round;

/* Whether the round goes on to something that is due then. If not, notes when to come back. */
static bool
reaches(Round *round, TimestampTz due)
{
	if (due <= round->now && (!round->removed_any || clock_now() < round->batch_end))
		return true;
	round->next = Min(round->next, clock_at(due));
	return false;
}

/* Reads the member afresh. claim is the one that it should have released, or NULL for a vacancy. */
static bool
is_overdue(const Round *round, Member *member, Claim *claim)
{
	TimestampTz due = 0;

	if (!store_get(&member_table, member, NULL))
		return false;
	if (claim == NULL)
		due = member->vacant_until;
	else if (store_get(&claim_table, claim, NULL) && claim->owner == member->id)
		due = claim->revoke_by;
	return due != 0 && due <= round->now;
}

static void
remove_if_overdue(Round *round, int64 id, Claim *claim)
{
	Member	  member = {.id = id};
	ListCell *cell;

	foreach (cell, round->held_up)
		if (((const Member *) lfirst(cell))->id == id)
			return;
	if (!is_overdue(round, &member, claim))
		return;

	if (member_lock_for_removal(&round->caller, member.group, member.session) != RESULT_OK)
	{
		blocker_evict_overdue(&round->caller);
		round->held_up = lappend(round->held_up, ROW_COPY(member));
		round->next = Min(round->next, clock_after_ms(OVERDUE_RETRY_MS));
	}
	else if (is_overdue(round, &member, claim))
	{
		member_remove(&member);
		round->removed_any = true;
	}
}

Moment
members_remove_overdue(void)
{
	Round	   round = {.caller = {.privileged = true, .patience_ms = OVERDUE_PATIENCE_MS},
						.now = GetCurrentTimestamp(),
						.batch_end = clock_after_ms(OVERDUE_BATCH_MS),
						.next = MOMENT_NEVER};
	StoreScan *scan = store_scan(&claim_table, "claim_by_revoke_by", NULL, 0, NULL);
	Claim	   claim;
	Member	   member;

	while (store_scan_next(scan, &claim) && reaches(&round, claim.revoke_by))
		remove_if_overdue(&round, claim.owner, &claim);
	store_scan_end(scan);

	scan = store_scan(&member_table, "member_by_vacant_until", NULL, 0, NULL);
	while (store_scan_next(scan, &member) && reaches(&round, member.vacant_until))
		remove_if_overdue(&round, member.id, NULL);
	store_scan_end(scan);
	return round.next;
}
