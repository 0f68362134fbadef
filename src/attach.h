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

/* The same for a background process: see store_hold_installation. */
extern bool attach_in_background(void);

/* For CREATE EXTENSION. */
extern void attach_new_installation(void);

/* For a restore: a stored number has arrived, in a row that the change log knows nothing of. */
extern void attach_note_restored(int64 number);

/* DUTY_RECOVER: after a promotion or a restored base backup, ends what lost WAL may falsify. */
extern Moment attach_recover(void);

#endif
