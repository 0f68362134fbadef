/*
 * Lets a writer guess whether anyone is waiting to hear of its commit.
 *
 * Waking the worker costs about a tenth of a small write, so only such commits do it, and the
 * worker gets to the others in its own time. A wrong guess can delay an event but never lose one.
 */
#ifndef COORD_INTEREST_H
#define COORD_INTEREST_H

#include "log/record.h"

/* For the worker, as it arms (+1) and disarms (-1) watches. */
extern void interest_count_watch(const char *path, bool recursive, int change);
extern void interest_forget_watches(void);

/* Safe after a commit. */
extern bool interest_in(Records records);

#endif
