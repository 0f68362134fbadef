/* What the listener waits for before it serves. Each obstacle is logged once. */
#ifndef COORD_STARTUP_H
#define COORD_STARTUP_H

/* Returns once the database is attached, the writer is started and the port is open. */
extern void startup_run(void);

/* Exits if a command such as DROP DATABASE, or the primary's listener, waits for that. */
extern void startup_yield_if_wanted(void);

#endif
