/*
 * Shows the listener's watches to the SQL views.
 *
 * They are in its private memory, so that arming one costs no more than a read. A backend asks for
 * a report, and the listener copies them all into a segment that it keeps for a moment.
 */
#ifndef COORD_REPORT_H
#define COORD_REPORT_H

/* Both in the listener, outside a transaction. */
extern void report_if_asked(void);
extern void report_discard(void);

#endif
