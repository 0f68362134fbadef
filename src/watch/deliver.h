/* Turns one row of the log into notifications. */
#ifndef COORD_DELIVER_H
#define COORD_DELIVER_H

#include "watch/armed.h"

/*
 * Notifies the armed watches and the sessions that the records concern, and disarms the watches
 * that they remove. With "catching_up", only watches marked so are told, and only of changes.
 * Returns the number of notifications.
 */
extern int64 deliver_row(int64 position, Records records, bool catching_up);

/*
 * A round is one transaction of the worker. It ends once it is full, which leaves most of its room
 * to its last row. Watches whose events do not fit in that are told "overrun".
 */
extern void deliver_begin_round(void);
extern bool deliver_round_is_full(void);

/* Tells a watch that it has missed events. */
extern void deliver_overrun(const Armed *watch);

#endif
