/*
 * Following the log on behalf of all watches.
 *
 * Rows are taken in order up to the horizon. A watch is armed at the position of the transaction
 * that added it. Changes with a lower position may have committed after that transaction, or after
 * it read the node, so the watch is first shown the rows since its start.
 *
 * Progress moves in shared memory when the notifications commit, so each is sent once whichever
 * worker does it.
 */
#ifndef COORD_DISPATCH_H
#define COORD_DISPATCH_H

#include "base/clock.h"

/* DUTY_DISPATCH: tells watches, sessions and sleeping readers of the log's new rows. */
extern Moment dispatch_run(void);

/* Whether dispatch is waiting for room in the NOTIFY queue. */
extern bool dispatch_queue_is_full(void);

#endif
