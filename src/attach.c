#include "postgres.h"

#include "access/xlog.h"
#include "attach.h"
#include "base/counter.h"
#include "base/database.h"
#include "base/origin.h"
#include "base/replication.h"
#include "base/settings.h"
#include "base/shared.h"
#include "base/xact.h"
#include "session/deadline.h"
#include "session/expiry.h"
#include "store/keylock.h"
#include "utils/snapmgr.h"
#include "log/history.h"
#include "watch/watch.h"

static bool restoring; /* this transaction is */
static bool just_installed;

static void
request_all_duties(Datum unused)
{
	duty_request_all_in(my_database);
}

/* pg_upgrade changes the timeline too, but back to the first, to which no promotion leads. */
static bool
was_promoted(void)
{
	return history_timeline_changed() && GetWALInsertionTimeLine() > 1;
}

/* Whoever comes first does this, so that no call has to wait for a worker to start. */
static void
load(Oid installation)
{
	Caller	caller = {.privileged = true, .patience_ms = PATIENCE_UNBOUNDED};
	LOCKTAG tag = keylock_tag(KEY_ATTACH, "", 0);

	raise_unless_ok(keylock_acquire(&caller, tag, ExclusiveLock));
	if (my_database->loaded != installation)
	{
		bool first_since_start = !OidIsValid(my_database->loaded);

		my_database->installation = installation;
		deadline_use_installation(installation);
		replication_note(GetFlushRecPtr(NULL));
		history_load();
		expiry_load();
		watch_count_stored();
		my_database->recovering = (first_since_start && origin_is_backup()) ||
								  (was_promoted() && !setting_lossless_failover);
		pg_write_barrier();
		my_database->loaded = installation;
		request_all_duties(0);
	}
	keylock_release(tag, ExclusiveLock);
}

bool
attach_database(void)
{
	Oid installation;

	shared_require_preload();
	installation = store_installation();
	if (!OidIsValid(installation) || RecoveryInProgress())
		return OidIsValid(installation);

	if (my_database == NULL)
		database_join();
	if (my_database->loaded != installation)
	{
		/* Perhaps an open transaction has replaced the extension, and loaded its own. */
		installation = store_hold_installation();
		if (!OidIsValid(installation))
			return false;
		load(installation);
	}
	deadline_use_installation(installation);
	pg_read_barrier();
	return true;
}

bool
attach_in_background(void)
{
	return OidIsValid(store_hold_installation()) && attach_database();
}

static void
note_installed(Datum unused)
{
	just_installed = true;
}

/*
 * A worker that finds no extension drops its duties, so they are requested again once it would find
 * one. after_commit is too early: other processes' catalog caches are invalidated only later.
 */
static void
announce_installation(ResourceReleasePhase phase, bool committed, bool top_level, void *unused)
{
	if (just_installed && top_level && phase == RESOURCE_RELEASE_AFTER_LOCKS)
	{
		just_installed = false;
		request_all_duties(0);
	}
}

void
attach_new_installation(void)
{
	static const XactAction installing = {.after_commit = note_installed};
	static bool				registered = false;

	shared_require_preload();
	if (!registered)
		RegisterResourceReleaseCallback(announce_installation, NULL);
	registered = true;
	history_begin();
	attach_database();
	my_database->recovering = false; /* it has no past */
	xact_defer(&installing, 0);
}

static void
restart_history(Datum unused)
{
	PushActiveSnapshot(GetLatestSnapshot());
	history_resume(true);
	PopActiveSnapshot();
}

static void
end_restore(Datum unused)
{
	restoring = false;
	request_all_duties(0);
}

void
attach_note_restored(int64 number)
{
	static const XactAction restore = {restart_history, end_restore, end_restore};

	counter_raise(number);
	if (!restoring)
		xact_defer(&restore, 0);
	restoring = true;
}

static void
end_recovery(Datum unused)
{
	my_database->recovering = false;
}

Moment
attach_recover(void)
{
	static const XactAction recovery = {.after_commit = end_recovery};

	if (my_database->recovering)
	{
		expiry_end_all();
		history_resume(true);
		xact_defer(&recovery, 0);
	}
	else if (history_timeline_changed())
	{
		/* Lossless, so nobody waits for this commit: it may take until there is a new standby. */
		history_resume(false);
	}
	return MOMENT_NEVER;
}
