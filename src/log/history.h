/* How far back the change log is complete, and on which timeline it was written. */
#ifndef COORD_HISTORY_H
#define COORD_HISTORY_H

#include "base/clock.h"
#include "store/store.h"

/* For CREATE EXTENSION: the log starts now. */
extern void history_begin(void);

/* For attach_database: sets the counter and the horizon by what is stored. */
extern void history_load(void);

/* On a standby, where nothing is known to be in flight: sets the horizon by what has arrived. */
extern void history_follow_replay(Snapshot snapshot);

/* The lowest position that a reader can go on from. */
extern int64 history_start(Snapshot snapshot);

/* RESULT_POSITION_LOST unless the log holds, or will hold, every change after the position. */
extern CoordResult history_check(int64 position, Snapshot snapshot);

/* Whether the server was promoted, or recovered to a point in time, since history_resume. */
extern bool history_timeline_changed(void);

/* Adopts the current timeline. With "afresh", every earlier position is lost. */
extern void history_resume(bool afresh);

/* DUTY_TRIM: keeps the log within coord.change_retention and coord.change_log_size. */
extern Moment history_trim(void);

#endif
