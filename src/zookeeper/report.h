/*
 * Shows the listener's watches to the SQL views.
 *
 * They are in its private memory, so that arming one costs no more than a read. A backend puts a
 * question, and the listener copies the answer into a segment that it keeps for a moment.
 *
 * Invariants:
 * - All clients wait while the listener answers, so it looks at no watch that is not asked for.
 * - Backends take turns, so nobody's answer is replaced before it has been fetched.
 */
#ifndef COORD_REPORT_H
#define COORD_REPORT_H

#include "watch/watch.h"

extern void report_init(void);

/* Both in a backend. Session 0 stands for all sessions, and an empty path for all paths. */

/* Visits each as the Watch that would do the same, without an id. */
typedef void (*WatchReader)(const Watch *watch, void *argument);
extern void report_visit_watches(int64 session, const char *path, WatchReader visit,
								 void *argument);

/* Visits the sessions that have watches. */
typedef void (*CountReader)(int64 session, int64 watches, void *argument);
extern void report_visit_counts(int64 session, CountReader visit, void *argument);

/* Both in the listener, outside a transaction. */
extern void report_if_asked(void);
extern void report_discard(void);

#endif
