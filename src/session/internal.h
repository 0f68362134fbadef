/* What the files of sessions share. */
#ifndef COORD_SESSION_INTERNAL_H
#define COORD_SESSION_INTERNAL_H

#include "session/session.h"

extern const StoreTable session_table;

/* Releases everything that the session holds, or as much as an impatient caller can. */
extern CoordResult session_release_holdings(Caller *caller, int64 id);

/* Tells its channel and its sleepers that the session has ended, if this commits. */
extern void session_announce_end(int64 id);

/* Takes the session out of shared memory, if this commits. */
extern void session_forget_at_commit(int64 id);

#endif
