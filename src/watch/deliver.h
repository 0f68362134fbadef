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

/* Tells a watch that it has missed events. */
extern void deliver_overrun(const Armed *watch);

#endif
