/* What every background process of ours does alike. */
#ifndef COORD_PROCESS_H
#define COORD_PROCESS_H

#include "postmaster/bgworker.h"

/* A process that may connect to a database and starts once the server is a primary. */
extern BackgroundWorker process_describe(const char *type, const char *function);

/*
 * Installs signal handlers and unblocks signals. SIGTERM ends the process at its next check for
 * interrupts. A cancel is ignored, because it would make a commit that is waiting for a standby
 * look finished; after SIGTERM a commit may look so too, so check for interrupts before relying
 * on one.
 */
extern void process_start(void);

/* Overrides what ALTER DATABASE and postgresql.conf mean for clients. Call after connecting. */
extern void process_pin_settings(void);

/* Handles pending signals. Returns true if it reloaded the settings. */
extern bool process_check_signals(void);

/*
 * Whether the wall clock has stepped since this process last asked. Duties that wait for a stored
 * time must then work out their moments again.
 */
extern bool process_clock_has_stepped(void);

/* A transaction with an active snapshot, shown in pg_stat_activity. */
extern void process_begin(const char *activity);
extern void process_commit(void);

/*
 * In PG_CATCH: rolls back, and returns the error's SQLSTATE. Logs the error unless it has the one
 * given, so that a failure that repeats is logged once.
 */
extern int process_recover(int quiet_sqlstate);

/* Hands table statistics to autovacuum. Returns ms until it should be called again, or -1. */
extern long process_report_statistics(void);

#endif
