/*
 * Consumer groups.
 *
 * A rebalance gives each partition a target. The partition's owner keeps it, marked as revoking,
 * until it lets go; only then does the target become the owner, with a new epoch.
 *
 * Invariants:
 * - A partition has at most one claim in a group, so never two owners.
 * - Between rebalances the members' loads are what the group's assignor would leave as they are.
 * - A group's census, subscriptions, ledger, members and claims change only under its exclusive
 *	 lock.
 * - A member's commit takes no lock on the group. It holds the member's fence, shared, and the rows
 *	 of its offsets. Whoever takes a partition from a member that has a session first gets the
 *	 offset's row (a release), the fence (a departure) or the topic (a drop). Marking a partition as
 *	 revoking needs none of them.
 * - Nobody waits for a member's open commit while holding the group, so it delays no other member.
 *
 * Locks are taken in this order: the session; the list of topics; topics; members' fences; a
 * member's offsets, by partition; groups, by id; the offsets of a group that has no members.
 */
#ifndef COORD_GROUP_H
#define COORD_GROUP_H

#include "group/tables.h"
#include "storage/lockdefs.h"

/* Of a topic, a group or an instance. */
#define GROUP_NAME_MAX_BYTES 255

#define GROUP_KEEP_EMPTY ShareLock
#define GROUP_CHANGE ExclusiveLock

/* Takes no lock. Fails with RESULT_NO_TOPIC or RESULT_NOT_ALLOWED. */
extern CoordResult group_find(const Caller *caller, const char *name, ConsumerGroup *group);

extern CoordResult group_lock(Caller *caller, int64 id, LOCKMODE mode);

/* Finds and locks. A group that is missing is made for the caller's role, if "create". */
extern CoordResult group_open(Caller *caller, const char *name, LOCKMODE mode, bool create,
							  ConsumerGroup *group);

extern bool group_has_members(int64 id);

/* Fails with RESULT_IN_USE. */
extern CoordResult group_require_empty(const ConsumerGroup *group);

extern CoordResult group_drop(Caller *caller, const char *name);

#endif
