/* Signals, settings, transactions and statistics of a background process. */
#include "postgres.h"

#include "access/xact.h"
#include "base/clock.h"
#include "base/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"
#include "worker/process.h"

#define STATISTICS_INTERVAL_MS 1000
#define CLOCK_STEP_US USECS_PER_SEC

static Moment statistics_due = MOMENT_NEVER;

BackgroundWorker
process_describe(const char *type, const char *function)
{
	BackgroundWorker worker = {.bgw_flags =
								   BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = BGW_NEVER_RESTART,
							   .bgw_library_name = "pg_coord"};

	strlcpy(worker.bgw_name, type, sizeof(worker.bgw_name));
	strlcpy(worker.bgw_type, type, sizeof(worker.bgw_type));
	strlcpy(worker.bgw_function_name, function, sizeof(worker.bgw_function_name));
	return worker;
}

/* A lock timeout reaches its own process as a cancel. */
static void
cancel_only_for_timeout(SIGNAL_ARGS)
{
	if (get_timeout_indicator(LOCK_TIMEOUT, false))
		StatementCancelHandler(postgres_signal_arg);
}

void
process_start(void)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGINT, cancel_only_for_timeout);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
}

void
process_pin_settings(void)
{
	static const char *const pinned[][2] = {
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"lock_timeout", "0"},
		{"transaction_timeout", "0"},
		{"search_path", "pg_catalog"},
	};

	for (int i = 0; i < lengthof(pinned); i++)
		if (GetConfigOption(pinned[i][0], true, false) != NULL)
			SetConfigOption(pinned[i][0], pinned[i][1], PGC_SUSET, PGC_S_OVERRIDE);
}

bool
process_check_signals(void)
{
	CHECK_FOR_INTERRUPTS();
	if (!ConfigReloadPending)
		return false;
	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	return true;
}

bool
process_clock_has_stepped(void)
{
	static int64 known_lead = 0;

	int64 lead = GetCurrentTimestamp() - clock_now();
	bool  stepped = known_lead != 0 && llabs(lead - known_lead) > CLOCK_STEP_US;

	known_lead = lead;
	return stepped;
}

void
process_begin(const char *activity)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	pgstat_report_activity(STATE_RUNNING, activity);
}

void
process_commit(void)
{
	/* One that only locked rows or notified has nothing to wait for a disk or a standby for. */
	if (!xact_has_written() && TransactionIdIsValid(GetTopTransactionIdIfAny()))
		set_config_option("synchronous_commit", "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL,
						  true, 0, false);
	PopActiveSnapshot();
	CommitTransactionCommand();
	pgstat_report_activity(STATE_IDLE, NULL);
	if (statistics_due == MOMENT_NEVER)
		statistics_due = clock_after_ms(STATISTICS_INTERVAL_MS);
}

int
process_recover(int quiet_sqlstate)
{
	int sqlstate = geterrcode();

	MemoryContextSwitchTo(TopMemoryContext);
	HOLD_INTERRUPTS();
	if (sqlstate != quiet_sqlstate)
		EmitErrorReport();
	AbortOutOfAnyTransaction();
	FlushErrorState();
	RESUME_INTERRUPTS();
	pgstat_report_activity(STATE_IDLE, NULL);
	return sqlstate;
}

long
process_report_statistics(void)
{
	if (statistics_due <= clock_now())
	{
		pgstat_report_stat(true);
		statistics_due = MOMENT_NEVER;
	}
	return statistics_due == MOMENT_NEVER ? -1 : clock_ms_until(statistics_due);
}
