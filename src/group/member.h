/* The members of groups: how they come, work and go. */
#ifndef COORD_MEMBER_H
#define COORD_MEMBER_H

#include "group/rebalance.h"
#include "group/topic.h"

#define REVOKE_TIMEOUT_MIN_MS 1
#define REVOKE_TIMEOUT_MAX_MS (24 * 60 * 60 * 1000)

#define FENCE_HOLD ShareLock
#define FENCE_REMOVE ExclusiveLock

typedef struct JoinRequest
{
	const char *group;
	int64		session;
	List	   *topics; /* names */
	const char *pattern;
	const char *instance;
	const char *assignor;
	int32		revoke_timeout_ms;
} JoinRequest;

typedef struct AssignedPartition
{
	const char *topic;
	int32		partition;
	bool		revoking;
	int64		epoch;
	int64		next_offset;
	int64		end_offset;
} AssignedPartition;

/* member.c */

/* snapshot may be NULL for the latest. */
extern bool member_find(int64 group, int64 session, Member *member, Snapshot snapshot);

/* Fails with RESULT_FENCED. */
extern CoordResult member_missing(const char *group_name, int64 session);

/* A vacant member has no fence, and needs none. */
extern CoordResult member_fence(Caller *caller, int64 group, int64 session, LOCKMODE mode);

/* Keeps the session a member until the transaction ends. */
extern CoordResult member_hold(Caller *caller, const char *group_name, int64 session,
							   Member *member);

/* All its claims, by topic and partition. */
extern StoreScan *member_scan_all_claims(int64 member, Snapshot snapshot);

/* release.c */

/* Hands over those of the partitions that the member owns and that are revoking. */
extern CoordResult member_release(Caller *caller, const char *group_name, int64 session,
								  const char *topic_name, const PartitionList *partitions);

/* join.c */

/* After a failure the caller must roll back. */
extern CoordResult member_join(Caller *caller, const JoinRequest *request);

/* leave.c */

/* Does nothing for a session that is no member. */
extern CoordResult member_leave(Caller *caller, const char *group_name, int64 session,
								bool keep_assignment);

/* Takes the member's fence and its group, which member_remove needs. */
extern CoordResult member_lock_for_removal(Caller *caller, int64 group, int64 session);
extern void		   member_remove(const Member *member);

/* Deletes a subscription that no member's row refers to. Returns whether it did. */
extern bool member_forsake_subscription(Rebalance *rebalance, int64 subscription);

/* HOLDING_MEMBERSHIPS */
extern CoordResult members_release_session(Caller *caller, int64 session);

/* overdue.c */

/* DUTY_GROUPS: removes those who overran their revoke timeout, and vacancies that nobody filled. */
extern Moment members_remove_overdue(void);

/* work.c */

/* Lists AssignedPartitions by topic name and partition, as they were at one instant. */
extern CoordResult member_assignment(Caller *caller, const char *group_name, int64 session,
									 List **assignment);

/* Waits while *generation is the member's and, with on_data, it has nothing to read. */
extern CoordResult member_await_work(Caller *caller, const char *group_name, int64 session,
									 int64 wait_ms, bool on_data, int64 *generation);

#endif
