/*
 * The worker of one database.
 *
 *	 starting	connects, and leaves at once if the extension is not there
 *	 working	runs one batch of each duty that is due, round after round
 *	 asleep		until a duty is due or is brought forward
 *	 leaving	when idle for long, when the extension is dropped, when a command wants the
 *				database, or to share too few worker slots with other databases
 *
 * What is due is in shared memory and all else is in tables, so leaving loses nothing.
 */
#include "postgres.h"

#include "base/wait.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "store/store.h"
#include "worker/process.h"
#include "worker/worker.h"
#include "worker/yield.h"

#define IDLE_EXIT_MS 60000
#define RETRY_MS 1000

/* How long a busy worker keeps a slot that another database is waiting for. */
#define TURN_MS 1000

typedef struct DutyState
{
	const char *activity;
	DutyRunner	run;
	Moment retry_at; /* after a failure, it is not run before this however often it is requested */
} DutyState;

WorkerHooks worker_hooks;

static DutyState duties[DUTY_COUNT];
static bool		 installed;

PGDLLEXPORT void coord_worker_main(Datum database);

void
worker_register_duty(Duty duty, const char *activity, DutyRunner run)
{
	duties[duty] = (DutyState){activity, run};
}

const char *
worker_activity(Duty duty)
{
	return duties[duty].activity;
}

static void
run_duty(Duty duty)
{
	my_database->busy_since = clock_now();
	PG_TRY();
	{
		Moment next = MOMENT_NEVER;

		process_begin(duties[duty].activity);
		installed = worker_hooks.attach();
		if (installed && my_database->recovering && duty != DUTY_RECOVER)
			next = clock_after_ms(RETRY_MS);
		else if (installed)
			next = duties[duty].run();
		process_commit();
		duty_request(duty, next);
		my_database->failures[duty] = 0;
	}
	PG_CATCH();
	{
		my_database->failures[duty] = process_recover(my_database->failures[duty]);
		duties[duty].retry_at = clock_after_ms(RETRY_MS);
		duty_request(duty, duties[duty].retry_at);
	}
	PG_END_TRY();
	my_database->busy_since = 0;

	/* A commit that a request to stop cut short must lead to nothing more. */
	CHECK_FOR_INTERRUPTS();
}

/* Returns whether any was due. */
static bool
run_due_duties(void)
{
	bool any = false;

	for (Duty duty = 0; duty < DUTY_COUNT; duty++)
	{
		Moment now = clock_now();

		if (!duty_claim(duty, now))
			continue;
		if (now < duties[duty].retry_at)
			duty_request(duty, duties[duty].retry_at);
		else
			run_duty(duty);
		any = true;
	}
	return any;
}

static void
give_up_database(int code, Datum unused)
{
	/* A duty may have been cut off between its claim and its end. */
	if (code != 0)
		duty_request_all_in(my_database);
	my_database->busy_since = 0;
	my_database->worker = NULL;
	database_wake_launcher();
}

/* Returns false if there is nothing to serve, or another worker serves it. */
static bool
take_database(void)
{
	bool taken;

	process_begin("starting");
	installed = OidIsValid(store_installation());
	process_commit();

	/* A slot without the extension has duties to clear. */
	if (!installed && database_find(MyDatabaseId) == NULL)
		return false;
	database_join();

	SpinLockAcquire(&my_database->mutex);
	taken = my_database->worker == NULL;
	if (taken)
	{
		my_database->worker = MyLatch;
		my_database->workers_started++;
	}
	SpinLockRelease(&my_database->mutex);
	if (!taken)
		return false;

	/* Runs after the abort of an open transaction, whose locks the next worker would meet. */
	on_shmem_exit(give_up_database, 0);
	duty_request(DUTY_DISPATCH, MOMENT_AT_ONCE);
	return true;
}

static bool
should_leave(Moment turn_end, Moment idle_end)
{
	Moment now = clock_now();
	bool   resting = duty_next_due(my_database) > now;

	if (yield_is_due())
		return true;
	if (launcher_is_short_of_slots() && (resting || now >= turn_end))
		return true;
	if (!installed)
		return resting;

	/* Loading the watches again would delay the next event. */
	return resting && now >= idle_end && !worker_hooks.is_worth_keeping();
}

static void
sleep_until_due(Moment idle_end)
{
	long   statistics_ms = process_report_statistics();
	Moment tick = worker_hooks.tick();
	Moment until = duty_next_due(my_database);
	long   timeout_ms;

	if (!worker_hooks.is_worth_keeping())
		until = Min(until, idle_end);
	timeout_ms = clock_ms_until(Min(until, tick));
	if (statistics_ms >= 0)
		timeout_ms = Min(timeout_ms, statistics_ms);
	if (yield_commands_running())
		timeout_ms = Min(timeout_ms, YIELD_POLL_MS);

	if (timeout_ms > 0)
		wait_for_latch(timeout_ms, WAIT_WORKER_MAIN);
}

void
coord_worker_main(Datum database)
{
	Moment turn_end = clock_after_ms(TURN_MS);
	Moment idle_end = clock_after_ms(IDLE_EXIT_MS);

	process_start();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid,
											  BGWORKER_BYPASS_ALLOWCONN);
	process_pin_settings();
	yield_enrol();
	if (!take_database())
		return;

	for (;;)
	{
		if (process_check_signals())
			duty_request(DUTY_TRIM, MOMENT_AT_ONCE);
		if (process_clock_has_stepped())
			duty_request_all_in(my_database);
		if (run_due_duties())
			idle_end = clock_after_ms(IDLE_EXIT_MS);
		if (should_leave(turn_end, idle_end))
			return;
		sleep_until_due(idle_end);
	}
}
