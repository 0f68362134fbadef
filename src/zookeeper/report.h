/*
 * Shows the listener's watches to the SQL views.
 *
 * They are in its private memory, so that arming one costs no more than a read. A backend asks for
 * a report, and the listener copies them all into a segment that it keeps for a moment.
 */
#ifndef COORD_REPORT_H
#define COORD_REPORT_H

#include "watch/watch.h"

/* In a backend. Visits each as the Watch that would do the same, without an id. */
extern void report_visit_watches(void (*visit)(const Watch *watch, void *argument), void *argument);

/* Both in the listener, outside a transaction. */
extern void report_if_asked(void);
extern void report_discard(void);

#endif
