/* What a member has to do, and waiting until there is something. None of it takes a lock. */
#include "postgres.h"

#include "group/group.h"
#include "group/member.h"
#include "group/offset.h"
#include "session/session.h"
#include "utils/snapmgr.h"

static int
compare_assigned(const ListCell *a_cell, const ListCell *b_cell)
{
	const AssignedPartition *a = lfirst(a_cell);
	const AssignedPartition *b = lfirst(b_cell);

	return a->topic == b->topic ? a->partition - b->partition : strcmp(a->topic, b->topic);
}

static List *
read_assignment(const Member *member, Snapshot snapshot)
{
	StoreScan *scan = member_scan_all_claims(member->id, snapshot);
	Topic	   topic = {0};
	Claim	   claim;
	List	  *assignment = NIL;

	while (store_scan_next(scan, &claim))
	{
		AssignedPartition *assigned = palloc(sizeof(AssignedPartition));

		if (topic.id != claim.topic)
		{
			topic.id = claim.topic;
			row_require(&topic_table, &topic, snapshot);
		}
		*assigned = (AssignedPartition){
			.topic = topic.name,
			.partition = claim.partition,
			.revoking = claim.revoke_by != 0,
			.epoch = claim.epoch,
			.next_offset = offset_next(claim.group, claim.topic, claim.partition, snapshot),
			.end_offset = partition_end(claim.topic, claim.partition, snapshot)};
		assignment = lappend(assignment, assigned);
	}
	store_scan_end(scan);
	list_sort(assignment, compare_assigned);
	return assignment;
}

/* Says why a session that was alive a moment ago is no member. */
static CoordResult
no_member(Caller *caller, const ConsumerGroup *group, int64 session)
{
	Session row;

	RETURN_UNLESS_OK(session_check_alive(caller, session));

	/* A close is visible in the tables a moment before it is in shared memory. */
	if (!session_find(session, &row))
		return fail(RESULT_SESSION_EXPIRED, "session %lld has been closed", (long long) session);
	return member_missing(group->name, session);
}

CoordResult
member_assignment(Caller *caller, const char *group_name, int64 session, List **assignment)
{
	ConsumerGroup group;
	Member		  member;
	Snapshot	  snapshot;
	bool		  found;

	RETURN_UNLESS_OK(session_renew(caller, session));
	RETURN_UNLESS_OK(group_find(caller, group_name, &group));
	snapshot = store_snapshot();
	found = member_find(group.id, session, &member, snapshot);
	if (found)
		*assignment = read_assignment(&member, snapshot);
	UnregisterSnapshot(snapshot);
	return found ? RESULT_OK : no_member(caller, &group, session);
}

/* Whether a partition that it owns has lag. If none has, we are listening to them all. */
static bool
has_work(const Member *member)
{
	StoreScan *scan = member_scan_all_claims(member->id, NULL);
	Claim	   claim;
	bool	   found = false;

	while (!found && store_scan_next(scan, &claim))
		if (claim.revoke_by == 0)
		{
			int64 end;

			sleeper_listen(partition_sleep_key(claim.topic, claim.partition));
			end = partition_end(claim.topic, claim.partition, NULL);
			found = end > 0 && end > offset_next(claim.group, claim.topic, claim.partition, NULL);
		}
	store_scan_end(scan);
	return found;
}

static CoordResult
sleep_until_work(Caller *caller, const ConsumerGroup *group, int64 session, Moment until,
				 bool on_data, int64 *generation)
{
	int64  known = *generation;
	Member member;

	do
	{
		RETURN_UNLESS_OK(session_check_alive(caller, session));
		if (!member_find(group->id, session, &member, NULL))
			return no_member(caller, group, session);
		*generation = member.generation;
	} while (*generation == known && clock_now() < until && !(on_data && has_work(&member)) &&
			 sleeper_wait_for_client(until));
	return RESULT_OK;
}

CoordResult
member_await_work(Caller *caller, const char *group_name, int64 session_id, int64 wait_ms,
				  bool on_data, int64 *generation)
{
	ConsumerGroup group;
	Session		  session;
	CoordResult	  result;

	RETURN_UNLESS_OK(session_renew(caller, session_id));
	RETURN_UNLESS_OK(group_find(caller, group_name, &group));

	/* A sleep does not renew the session, so it must not be what lets the session expire. */
	wait_ms = Min(wait_ms, SLEEP_IN_FUNCTION_MAX_MS);
	if (session_find(session_id, &session) && session.timeout_ms != 0)
		wait_ms = Min(wait_ms, session.timeout_ms / 2);

	sleeper_listen(session_sleep_key(session_id));
	result =
		sleep_until_work(caller, &group, session_id, clock_after_ms(wait_ms), on_data, generation);
	sleeper_stop();
	return result;
}
