/* Brings a database's state in shared memory into line with its tables. */
#ifndef COORD_ATTACH_H
#define COORD_ATTACH_H

#include "base/clock.h"

/*
 * Call in a transaction, before anything else of the core; it is cheap after the first time.
 * Returns false if the extension is not installed. Sets my_database, except on a standby. Nothing
 * may be served while my_database->recovering.
 */
extern bool attach_database(void);

/* Follows the creation and removal of databases, and the removal of the extension. */
extern void attach_init(void);

/* For CREATE EXTENSION. */
extern void attach_new_installation(void);

/* For a restore: a stored number has arrived, in a row that the change log knows nothing of. */
extern void attach_note_restored(int64 number);

/* DUTY_RECOVER: after a promotion or the restore of a base backup, ends what lost WAL may have
 * falsified. */
extern Moment attach_recover(void);

#endif
