/*
 * Polling in place of sleeping, for a lone client that writes one request after another.
 *
 * Each of its writes would wake the writer and then the listener, which on a fast disk takes half
 * as long as the commit. A process polls only if its last wait was short, so a slow disk, a distant
 * client or a busy machine soon ends that.
 */
#ifndef COORD_VIGIL_H
#define COORD_VIGIL_H

#include "base/clock.h"

typedef struct Vigil
{
	Moment until;
	bool   last_was_short;
} Vigil;

static inline void
vigil_begin(Vigil *vigil, int short_us)
{
	vigil->until = clock_now() + short_us;
}

static inline bool
vigil_polls(const Vigil *vigil)
{
	return vigil->last_was_short && clock_now() < vigil->until;
}

static inline void
vigil_end(Vigil *vigil)
{
	vigil->last_was_short = clock_now() < vigil->until;
}

#endif
