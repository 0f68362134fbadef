/* Committing and resetting offsets. */
#include "postgres.h"

#include "base/tally.h"
#include "common/int.h"
#include "compat.h"
#include "group/group.h"
#include "group/member.h"
#include "group/offset.h"
#include "miscadmin.h"
#include "session/session.h"
#include "store/keylock.h"

#define MAX_WALKS_IN_TRANSACTION 32

int64
offset_next(int64 group, int64 topic, int32 partition, Snapshot snapshot)
{
	GroupOffset offset = {.group = group, .topic = topic, .partition = partition};

	return store_get(&offset_table, &offset, snapshot) ? offset.next_offset : 0;
}

static int32
count_offsets(int64 group, int64 topic)
{
	GroupOffset last = {.group = group, .topic = topic};
	StoreScan  *scan = store_scan(&offset_table, NULL, &last, 2, NULL);

	store_scan_backward(scan);
	return store_scan_first(scan, &last) ? last.partition + 1 : 0;
}

void
offsets_provide(int64 group, const Topic *topic)
{
	GroupOffset offset = {.group = group, .topic = topic->id};

	for (offset.partition = count_offsets(group, topic->id); offset.partition < topic->partitions;
		 offset.partition++)
	{
		CHECK_FOR_INTERRUPTS();
		store_insert(&offset_table, &offset);
	}
}

CoordResult
offsets_delete(Caller *caller, StoreScan *scan)
{
	GroupOffset offset;
	CoordResult result = RESULT_OK;

	/* Dropping a topic and dropping a group may meet at the same rows. */
	while (result != RESULT_WOULD_BLOCK && store_scan_next(scan, &offset))
	{
		result = store_lock(caller, &offset_table, &offset, LockTupleExclusive);
		if (result == RESULT_OK)
			store_delete(&offset_table, &offset);
	}
	store_scan_end(scan);
	return result == RESULT_NO_ROW ? RESULT_OK : result;
}

/* Opens a group for one who is no member, with rows for the partitions named. */
static CoordResult
open_empty_group(Caller *caller, const char *name, const Topic *topic, const PartitionList *named,
				 ConsumerGroup *group)
{
	RETURN_UNLESS_OK(group_open(caller, name, GROUP_KEEP_EMPTY, true, group));
	RETURN_UNLESS_OK(group_require_empty(group));
	if (named->count > 0 &&
		named->entries[named->count - 1].partition >= count_offsets(group->id, topic->id))
	{
		int64 key[] = {group->id, topic->id};

		RETURN_UNLESS_OK(
			keylock_acquire(caller, keylock_tag(KEY_OFFSETS, key, sizeof(key)), ExclusiveLock));
		offsets_provide(group->id, topic);
	}
	return RESULT_OK;
}

static CoordResult
check_move(const OffsetCommit *commit, const PartitionEntry *entry, int64 stored)
{
	if (entry->expected != ANY_OFFSET && entry->expected != stored)
		return fail_with_hint(
			RESULT_BAD_VERSION, "Roll back, read the offset again and go on from there.",
			"offset of group \"%s\" in partition %lld of topic \"%s\" is %lld, not %lld",
			commit->group, (long long) entry->partition, commit->topic, (long long) stored,
			(long long) entry->expected);
	if (entry->offset < stored && !commit->rewind)
		return fail(
			RESULT_OFFSET_BACKWARDS,
			"offset of group \"%s\" in partition %lld of topic \"%s\" would move back from %lld to %lld",
			commit->group, (long long) entry->partition, commit->topic, (long long) stored,
			(long long) entry->offset);
	return RESULT_OK;
}

/* Changes the row in memory, if the commit allows. */
static CoordResult
move_offset(const OffsetCommit *commit, const PartitionEntry *entry, TimestampTz now,
			GroupOffset *offset)
{
	RETURN_UNLESS_OK(check_move(commit, entry, offset->next_offset));
	offset->next_offset = entry->offset;
	offset->committed_at = now;
	offset->metadata = commit->metadata;
	return RESULT_OK;
}

/*
 * Writes offsets in one walk along the index, up to the first that another transaction has changed
 * meanwhile or that seems wrong. Returns how many it wrote.
 */
static int
write_uncontested(const OffsetCommit *commit, GroupOffset offset, TimestampTz now)
{
	StoreScan *scan = store_scan(&offset_table, NULL, &offset, 2, NULL);
	int		   written = 0;

	store_scan_bound(scan, BTGreaterEqualStrategyNumber, &offset);
	for (; written < commit->offsets.count; written++)
	{
		const PartitionEntry *entry = &commit->offsets.entries[written];

		if (written == 0 || entry->partition != offset.partition + 1)
		{
			offset.partition = (int32) entry->partition;
			store_scan_skip(scan, &offset);
		}
		if (!store_scan_next(scan, &offset) || offset.partition != entry->partition ||
			move_offset(commit, entry, now, &offset) != RESULT_OK ||
			!store_scan_update(scan, &offset))
			break;
	}
	store_scan_end(scan);
	return written;
}

/* A walk passes every version that this transaction has left; a lookup of one row does not. */
static bool
may_walk_again(void)
{
	static LocalTransactionId transaction = InvalidLocalTransactionId;
	static int				  walks = 0;

	if (transaction != compat_proc_lxid(MyProc))
	{
		transaction = compat_proc_lxid(MyProc);
		walks = 0;
	}
	if (walks == MAX_WALKS_IN_TRANSACTION)
		return false;
	walks++;
	return true;
}

static CoordResult
write_offsets(Caller *caller, const OffsetCommit *commit, int64 group, int64 topic)
{
	GroupOffset offset = {.group = group, .topic = topic};
	TimestampTz now = GetCurrentTimestamp();
	int			written = 0;

	if (commit->offsets.count > 1 && caller->patience_ms == PATIENCE_UNBOUNDED && may_walk_again())
		written = write_uncontested(commit, offset, now);
	for (; written < commit->offsets.count; written++)
	{
		const PartitionEntry *entry = &commit->offsets.entries[written];

		offset.partition = (int32) entry->partition;
		RETURN_UNLESS_OK(store_lock(caller, &offset_table, &offset, LockTupleNoKeyExclusive));
		RETURN_UNLESS_OK(move_offset(commit, entry, now, &offset));
		store_update(&offset_table, &offset);
	}
	tally_add(TALLY_OFFSET_COMMITS, commit->offsets.count);
	return RESULT_OK;
}

/* The keys of the member's claims from the first partition named to the last. */
static StoreScan *
scan_named_claims(const Member *member, const Topic *topic, const PartitionList *named)
{
	Claim	   example = {.owner = member->id, .topic = topic->id};
	StoreScan *scan = store_scan(&claim_table, "claim_by_owner", &example, 2, NULL);

	example.partition = (int32) named->entries[0].partition;
	store_scan_bound(scan, BTGreaterEqualStrategyNumber, &example);
	example.partition = (int32) named->entries[named->count - 1].partition;
	store_scan_bound(scan, BTLessEqualStrategyNumber, &example);
	store_scan_keys_only(scan);
	return scan;
}

static CoordResult
check_ownership(const OffsetCommit *commit, const Member *member, const Topic *topic)
{
	const PartitionEntry *entry = commit->offsets.entries;
	const PartitionEntry *end = entry + commit->offsets.count;
	StoreScan			 *scan;
	Claim				  claim;

	if (entry == end)
		return RESULT_OK;
	scan = scan_named_claims(member, topic, &commit->offsets);
	while (entry < end && store_scan_next(scan, &claim) && claim.partition <= entry->partition)
		if (claim.partition == entry->partition)
			entry++;
	store_scan_end(scan);
	if (entry < end)
		return fail_with_hint(
			RESULT_FENCED, "Roll back the work on it, and call coord.assignment again.",
			"session %lld does not own partition %lld of topic \"%s\" in group \"%s\"",
			(long long) commit->session, (long long) entry->partition, topic->name, commit->group);
	return RESULT_OK;
}

static CoordResult
commit_as_member(Caller *caller, const OffsetCommit *commit, const Topic *topic)
{
	Member		member;
	int64		checked_generation;
	CoordResult written = member_hold(caller, commit->group, commit->session, &member);

	if (written == RESULT_NO_TOPIC)
		return member_missing(commit->group, commit->session);
	RETURN_UNLESS_OK(written);

	/* Checking first keeps one who has lost a partition from waiting for its new owner. */
	RETURN_UNLESS_OK(check_ownership(commit, &member, topic));
	checked_generation = member.generation;
	written = write_offsets(caller, commit, member.group, topic->id);

	/* Only now that we hold the rows can the member release none of them. */
	RETURN_UNLESS_OK(session_check_alive(caller, commit->session));
	row_require(&member_table, &member, NULL);
	if (member.generation != checked_generation)
		RETURN_UNLESS_OK(check_ownership(commit, &member, topic));

	/* Moving back makes lag, as moving an end does. */
	if (commit->rewind)
		sleeper_wake_at_commit(session_sleep_key(commit->session));
	return written;
}

CoordResult
offsets_commit(Caller *caller, const OffsetCommit *commit)
{
	Topic		  topic;
	ConsumerGroup group;

	if (commit->metadata != NULL && strlen(commit->metadata) > OFFSET_METADATA_MAX_BYTES)
		return fail(RESULT_PAST_LIMIT, "metadata has %zu bytes, more than the limit of %d",
					strlen(commit->metadata), OFFSET_METADATA_MAX_BYTES);
	if (commit->session != 0)
		RETURN_UNLESS_OK(session_renew(caller, commit->session));
	RETURN_UNLESS_OK(topic_use(caller, commit->topic, &commit->offsets, &topic));
	if (commit->session != 0)
		return commit_as_member(caller, commit, &topic);

	RETURN_UNLESS_OK(open_empty_group(caller, commit->group, &topic, &commit->offsets, &group));
	return write_offsets(caller, commit, group.id, topic.id);
}

static CoordResult
reset_partition(Caller *caller, const OffsetReset *reset, GroupOffset *offset, PartitionEntry *move)
{
	int64 base = 0;

	if (reset->dry_run)
		store_get(&offset_table, offset, NULL);
	else
		RETURN_UNLESS_OK(store_lock(caller, &offset_table, offset, LockTupleNoKeyExclusive));

	if (reset->base == RESET_FROM_CURRENT)
		base = offset->next_offset;
	else if (reset->base == RESET_FROM_END)
		base = partition_end(offset->topic, offset->partition, NULL);
	if (pg_add_s64_overflow(base, reset->shift, &move->offset))
		return fail(RESULT_BAD_ARGUMENT, "offset %lld of partition %d cannot grow by %lld",
					(long long) base, offset->partition, (long long) reset->shift);
	move->offset = Max(move->offset, 0);
	move->expected = offset->next_offset;

	if (!reset->dry_run)
	{
		offset->next_offset = move->offset;
		offset->committed_at = GetCurrentTimestamp();
		offset->metadata = NULL;
		store_update(&offset_table, offset);
	}
	return RESULT_OK;
}

/* Fails as the real thing would, but makes no group: group->id is then 0. */
static CoordResult
inspect_empty_group(const Caller *caller, const char *name, ConsumerGroup *group)
{
	CoordResult result = group_find(caller, name, group);

	if (result == RESULT_OK)
		return group_require_empty(group);
	group->id = 0;
	return result == RESULT_NO_TOPIC ? RESULT_OK : result;
}

CoordResult
offsets_reset(Caller *caller, const OffsetReset *reset, PartitionList *moves)
{
	Topic		  topic;
	ConsumerGroup group;

	RETURN_UNLESS_OK(topic_use(caller, reset->topic, reset->partitions, &topic));
	moves->count = reset->partitions ? reset->partitions->count : topic.partitions;
	moves->entries = palloc(moves->count * sizeof(PartitionEntry));
	for (int i = 0; i < moves->count; i++)
		moves->entries[i].partition =
			reset->partitions ? reset->partitions->entries[i].partition : i;

	RETURN_UNLESS_OK(reset->dry_run
						 ? inspect_empty_group(caller, reset->group, &group)
						 : open_empty_group(caller, reset->group, &topic, moves, &group));
	for (int i = 0; i < moves->count; i++)
	{
		GroupOffset offset = {
			.group = group.id, .topic = topic.id, .partition = (int32) moves->entries[i].partition};

		RETURN_UNLESS_OK(reset_partition(caller, reset, &offset, &moves->entries[i]));
	}
	return RESULT_OK;
}
