/*
 * Stepping aside for commands that need a database to themselves.
 *
 * A connected process would block dropping, renaming, moving or copying its database. Such a
 * command checks its privileges, locks the database, and then waits five seconds for other
 * processes to leave. The lock is what our processes obey, so a user who may not run the command
 * cannot stop them. Our hook only tells them when it is worth looking.
 */
#ifndef COORD_YIELD_H
#define COORD_YIELD_H

#define YIELD_POLL_MS 20

extern void yield_init(void);

/* From now on this process's latch is set when such a command starts. */
extern void yield_enrol(void);

/* While this is true, an enrolled process asks yield_is_due every YIELD_POLL_MS. */
extern bool yield_commands_running(void);

/* Outside a transaction: whether this process must exit, because a command wants its database. */
extern bool yield_is_due(void);

extern bool yield_database_is_wanted(Oid database);

/* Gives enrolled processes a moment to leave a database that is being dropped. */
extern void yield_await_departures(Oid database);

#endif
