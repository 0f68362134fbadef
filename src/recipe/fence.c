#include "postgres.h"

#include "compat.h"
#include "recipe/fence.h"
#include "session/session.h"
#include "store/keylock.h"

#define FENCING RowExclusiveLock
#define REMOVING ShareLock

static LocalTransactionId last_fenced = InvalidLocalTransactionId;

static LOCKTAG
tag_of(int64 token)
{
	return keylock_tag(KEY_FENCE, &token, sizeof(token));
}

static bool
find_holder(const char *path, int64 token, Contender *holder)
{
	return contender_by_token(path, token, holder, NULL) && holder->granted_at != 0;
}

static CoordResult
not_the_holder(const char *path, int64 token)
{
	return fail(RESULT_FENCED, "token " INT64_FORMAT " does not hold \"%s\"", token, path);
}

CoordResult
fence_enter(Caller *caller, const char *path, int64 token)
{
	Contender	holder;
	TreeNode	node;
	CoordResult result;

	RETURN_UNLESS_OK(keylock_acquire(caller, tag_of(token), FENCING));
	if (!find_holder(path, token, &holder) ||
		(store_await_holders(&contender_table, &holder) && !find_holder(path, token, &holder)))
		return not_the_holder(path, token);
	RETURN_UNLESS_OK(tree_get(caller, contender_node_path(&holder), PERMIT_READ, &node));

	/* Refused from the expiry on, so that a stream of fences cannot keep the lock from moving. */
	result = session_check_alive(caller, holder.session);
	if (result == RESULT_SESSION_EXPIRED)
		return fail(RESULT_FENCED,
					"token " INT64_FORMAT " no longer holds \"%s\", because its session expired",
					token, path);
	last_fenced = compat_proc_lxid(MyProc);
	return result;
}

bool
fence_was_entered(void)
{
	return last_fenced == compat_proc_lxid(MyProc);
}

CoordResult
fence_close(Caller *caller, int64 token)
{
	return keylock_acquire(caller, tag_of(token), REMOVING);
}

void
fence_reopen(int64 token)
{
	keylock_release(tag_of(token), REMOVING);
}

CoordResult
fence_revoke(Caller *caller, Contender *holder)
{
	CoordResult result;

	RETURN_UNLESS_OK(keylock_seize(caller, tag_of(holder->token), REMOVING));
	result = store_lock(caller, &contender_table, holder, LockTupleExclusive);
	fence_reopen(holder->token);
	return result;
}
