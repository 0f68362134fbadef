/* Loads the library, and tells the lower layers what to call in those above them. */
#include "postgres.h"

#include "api/zookeeper.h"
#include "attach.h"
#include "base/blocker.h"
#include "base/counter.h"
#include "base/origin.h"
#include "base/replication.h"
#include "base/settings.h"
#include "base/xact.h"
#include "ddl.h"
#include "fmgr.h"
#include "group/member.h"
#include "log/changelog.h"
#include "miscadmin.h"
#include "recipe/recipe.h"
#include "recipe/waiter.h"
#include "session/deadline.h"
#include "session/expiry.h"
#include "tree/tree.h"
#include "utils/guc.h"
#include "log/history.h"
#include "watch/armed.h"
#include "watch/dispatch.h"
#include "watch/interest.h"
#include "watch/watch.h"
#include "worker/worker.h"
#include "worker/yield.h"
#include "zookeeper/zookeeper.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	/* No error here, so that pg_dump and pg_upgrade work; each function raises one instead. */
	if (!process_shared_preload_libraries_in_progress)
		return;

	settings_init();
	counter_init();
	origin_init();
	replication_init();
	xact_init();
	blocker_init();
	sleeper_init();
	database_init();
	store_hints_init();
	store_estimates_init();
	deadline_init();
	changelog_init(interest_in);
	ddl_init();
	yield_init();
	launcher_init();
	recipe_init();
	zookeeper_init();
	zookeeper_views_init();

	session_register_holding(HOLDING_MEMBERSHIPS, members_release_session);
	session_register_holding(HOLDING_NODES, tree_release_session);
	session_register_holding(HOLDING_WATCHES, watch_release_session);

	worker_hooks = (WorkerHooks){
		.attach = attach_in_background, .tick = deadline_tick, .is_worth_keeping = armed_any};
	worker_register_duty(DUTY_RECOVER, "recovering from a failover", attach_recover);
	worker_register_duty(DUTY_DISPATCH, "notifying watches", dispatch_run);
	worker_register_duty(DUTY_EXPIRE, "expiring sessions", expiry_run);
	worker_register_duty(DUTY_ADOPT, "looking for nodes without a session", tree_adopt_orphans);
	worker_register_duty(DUTY_CLEAN_UP, "releasing what expired sessions held", expiry_clean_up);
	worker_register_duty(DUTY_LOCKS, "removing waiters that gave up", waiter_remove_abandoned);
	worker_register_duty(DUTY_GROUPS, "removing overdue group members", members_remove_overdue);
	worker_register_duty(DUTY_SWEEP, "sweeping containers and TTL nodes", tree_sweep);
	worker_register_duty(DUTY_TRIM, "trimming the change log", history_trim);

	MarkGUCPrefixReserved("coord");
}
