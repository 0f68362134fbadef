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

/* Sends the writes of the connections that are queued. */
extern void batch_submit(void);

/* Takes in outcomes, and returns whether any awaits its replies. Exits if the writer has. */
extern bool batch_exchange(void);

/* Whether an outcome is worth polling for: see vigil.h. */
extern bool batch_is_imminent(void);

/* Whether a request of the session has been sent and not answered. */
extern bool batch_includes(int64 session);

/* Whether the snapshot may see the end of a batch whose outcome has not come yet. */
extern bool batch_is_unreported_in(Snapshot snapshot);

/* Sends the replies that precede the record at that offset in a row of the change log. */
extern void batch_reply_before(int64 position, size_t offset);

extern void batch_reply_to_all(void);

#endif
