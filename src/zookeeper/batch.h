/*
 * The listener's side of the exchange with the writer (writer.h).
 *
 * A request stays in its connection's input until it is answered, so one that the writer did not
 * get to, or could not lock for, is simply sent again. Nothing here waits for the writer.
 */
#ifndef COORD_BATCH_H
#define COORD_BATCH_H

#include "zookeeper/connection.h"

/* Starts the writer. Returns false if no worker slot is free. */
extern bool batch_start_writer(void);

/* Unless a batch is running, makes one of the connections that are queued. */
extern void batch_submit(void);

/* Moves the messages along. Returns whether an outcome has come. Exits if the writer has. */
extern bool batch_exchange(void);

/* Whether the running batch has a request of the session. */
extern bool batch_includes(int64 session);

/* Whether the snapshot sees the end of the running batch, whose outcome has not come yet. */
extern bool batch_is_unreported_in(Snapshot snapshot);

/* Once the outcome has come: the batch's position in the change log. Otherwise 0. */
extern int64 batch_position(void);

/* Sends the replies of the requests whose records end within that many bytes. */
extern void batch_reply_through(size_t logged);

/* Sends the rest, and ends the batch. Does nothing before the outcome has come. */
extern void batch_reply_to_all(void);

#endif
