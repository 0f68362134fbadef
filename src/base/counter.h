/*
 * The one source of revisions, positions, tokens, epochs and ids.
 *
 * A number is max(last + 1, microseconds since 1970), so it stays below 2^53 and does not repeat
 * when WAL is lost, as a sequence's would. Against a clock that steps back, the counter is raised
 * at start-up to the newest position in the change log. That position is above every stored
 * number, because a transaction that stores one logs at least a mark (changelog_mark).
 *
 * A promoted standby cannot see the numbers that were lost, and its clock may be behind. So each
 * timeline adds a day, both to the clock and to that position. A lost number could come again only
 * if the new clock is over a day behind and the number is also a day newer than that position.
 * Those days are found again in the newest position, so a restore into a fresh server keeps them.
 */
#ifndef COORD_COUNTER_H
#define COORD_COUNTER_H

#include "datatype/timestamp.h"

extern void	 counter_init(void);
extern int64 counter_next(void);

/* The same without reading the clock, for use under a spinlock right after counter_next. */
extern int64 counter_step(void);

/* Makes every later number greater than floor. */
extern void counter_raise(int64 floor);

/* Goes on from the newest stored number, which was drawn at that time and on that timeline. */
extern void counter_resume(int64 newest, TimestampTz drawn_at, int64 timeline);

#endif
