/* Gathering what a rebalance does to members, and writing it. */
#include "postgres.h"

#include "base/counter.h"
#include "base/database.h"
#include "base/scratch.h"
#include "group/rebalance.h"
#include "log/changelog.h"
#include "session/session.h"
#include "utils/json.h"

Rebalance *
rebalance_begin(int64 group)
{
	MemoryContext scratch = scratch_begin();
	Rebalance	 *rebalance = palloc(sizeof(Rebalance));
	HASHCTL		  shape = {
			  .keysize = sizeof(int64), .entrysize = sizeof(Participant), .hcxt = CurrentMemoryContext};

	*rebalance = (Rebalance){.census.group = group,
							 .number = counter_next(),
							 .now = GetCurrentTimestamp(),
							 .participants = hash_create("pg_coord participants", 16, &shape,
														 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
							 .scratch = scratch};
	store_get(&census_table, &rebalance->census, NULL);
	return rebalance;
}

Participant *
participant_adopt(Rebalance *rebalance, const Member *member)
{
	bool		 found;
	Participant *participant =
		hash_search(rebalance->participants, &member->id, HASH_ENTER, &found);

	if (!found)
		*participant = (Participant){member->id, *member, NOBODY};
	return participant;
}

Participant *
participant_get(Rebalance *rebalance, int64 id)
{
	Participant *participant = hash_search(rebalance->participants, &id, HASH_FIND, NULL);
	Member		 member;

	if (participant != NULL)
		return participant;
	member.id = id;
	row_require(&member_table, &member, NULL);
	return participant_adopt(rebalance, &member);
}

List *
participants_by_load(Rebalance *rebalance, int64 subscription, int most, int32 load, bool downwards)
{
	Member	   member = {.subscription = subscription, .load = load};
	StoreScan *scan = store_scan(&member_table, "member_by_load", &member, 1, NULL);
	List	  *participants = NIL;

	store_scan_bound(scan, downwards ? BTLessEqualStrategyNumber : BTGreaterEqualStrategyNumber,
					 &member);
	if (downwards)
		store_scan_backward(scan);
	while (list_length(participants) < most && store_scan_next(scan, &member))
		participants = lappend(participants, participant_adopt(rebalance, &member));
	store_scan_end(scan);
	return participants;
}

void
participant_changed(Rebalance *rebalance, Participant *participant)
{
	if (!participant->changed)
		rebalance->changed = lappend(rebalance->changed, participant);
	participant->changed = true;
}

void
participant_reassigned(Rebalance *rebalance, Participant *participant)
{
	participant_changed(rebalance, participant);
	participant->reassigned = true;
	participant->member.generation = rebalance->number;
}

void
participant_owe(Rebalance *rebalance, Participant *participant, int change)
{
	participant->member.owed += change;
	participant->member.load += change;
	if (change != 0)
		participant_changed(rebalance, participant);
}

Participant *
participant_creditor(Rebalance *rebalance, int64 subscription)
{
	Member member = {.subscription = subscription, .owed = 1};

	if (rebalance->creditors == NULL)
	{
		rebalance->creditors = store_scan(&member_table, "member_by_owed", &member, 1, NULL);
		store_scan_bound(rebalance->creditors, BTGreaterEqualStrategyNumber, &member);
		store_scan_backward(rebalance->creditors);
	}
	while (rebalance->creditor == NULL || rebalance->creditor->member.owed == 0)
	{
		if (!store_scan_next(rebalance->creditors, &member))
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("no member is owed a partition that is pooled"));
		rebalance->creditor = participant_adopt(rebalance, &member);
	}
	return rebalance->creditor;
}

TimestampTz
rebalance_deadline(Rebalance *rebalance, int64 ms)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(rebalance->now, ms);

	if (rebalance->first_deadline == 0 || deadline < rebalance->first_deadline)
		rebalance->first_deadline = deadline;
	return deadline;
}

static char *
assignment_notice(const Rebalance *rebalance)
{
	ConsumerGroup  group = {.id = rebalance->census.group};
	StringInfoData notice;

	row_require(&group_table, &group, NULL);
	initStringInfo(&notice);
	appendStringInfoString(&notice, "{\"event\": \"assignment\", \"group\": ");
	escape_json(&notice, group.name);
	appendStringInfo(&notice, ", \"generation\": %lld}", (long long) rebalance->number);
	return notice.data;
}

static void
write_census(Census *census)
{
	if (!ItemPointerIsValid(&census->row))
		store_insert(&census_table, census);
	else if (census->members > 0)
		store_update(&census_table, census);
	else
		store_delete(&census_table, census);
}

void
rebalance_finish(Rebalance *rebalance)
{
	char	 *notice = NULL;
	ListCell *cell;

	if (rebalance->creditors != NULL)
		store_scan_end(rebalance->creditors);
	foreach (cell, rebalance->changed)
	{
		Participant *participant = lfirst(cell);

		if (!participant->departed)
			store_update(&member_table, &participant->member);
		if (participant->reassigned && participant->member.session != 0)
		{
			if (notice == NULL)
				notice = assignment_notice(rebalance);
			session_notify(participant->member.session, notice);
		}
	}
	if (rebalance->changed != NIL)
	{
		rebalance->census.generation = rebalance->number;
		write_census(&rebalance->census);
		changelog_mark();
	}
	if (rebalance->first_deadline != 0)
		duty_request_at_commit(DUTY_GROUPS, clock_at(rebalance->first_deadline));
	scratch_end(rebalance->scratch);
}
