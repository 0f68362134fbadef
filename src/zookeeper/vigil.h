/*
 * Polling in place of sleeping, for a lone client that writes one request after another.
 *
 * Each of its writes would wake the writer and then the listener, which on a fast disk takes half
 * as long as the commit. After polling in vain, a process sleeps until it has seen a short wait, so
 * a slow disk or a distant client ends the polling. With no processor to spare, it is the polling
 * that makes a wait long: so the more often it has been in vain, the more short waits it takes.
 */
#ifndef COORD_VIGIL_H
#define COORD_VIGIL_H

#include "base/clock.h"

#define VIGIL_MAX_DOUBT 255

typedef struct Vigil
{
	Moment until;
	int	   doubt;	  /* doubles with each poll in vain, and halves with each other */
	int	   abstinent; /* how many short waits must pass before it polls again */
} Vigil;

static inline void
vigil_begin(Vigil *vigil, int short_us)
{
	vigil->until = clock_now() + short_us;
}

static inline bool
vigil_polls(const Vigil *vigil)
{
	return vigil->abstinent == 0 && clock_now() < vigil->until;
}

static inline void
vigil_end(Vigil *vigil)
{
	bool was_short = clock_now() < vigil->until;

	if (vigil->abstinent > 0)
		vigil->abstinent -= was_short;
	else if (was_short)
		vigil->doubt /= 2;
	else
		vigil->abstinent = vigil->doubt = Min(2 * vigil->doubt + 1, VIGIL_MAX_DOUBT);
}

#endif
