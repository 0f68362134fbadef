/* Counts of what has happened in this database since the server started, for coord.stats. */
#ifndef COORD_TALLY_H
#define COORD_TALLY_H

#include "port/atomics.h"

/* In the order of the view's columns. */
typedef enum Tally
{
	TALLY_READS,
	TALLY_WRITES,
	TALLY_OFFSET_COMMITS,
	TALLY_RENEWALS,
	TALLY_NOTIFICATIONS,
	TALLY_OVERRUNS,
	TALLY_EXPIRIES,
	TALLY_EVICTIONS,
	TALLY_COUNT
} Tally;

/* Processes count in different shards, so that they do not fight over a cache line. */
#define TALLY_SHARDS 8

typedef struct Tallies
{
	union
	{
		pg_atomic_uint64 counts[TALLY_COUNT];
		char			 line[PG_CACHE_LINE_SIZE];
	} shards[TALLY_SHARDS];
} Tallies;

extern void tallies_init(Tallies *tallies);

/* On a standby nothing is counted. */
extern void	 tally_add(Tally tally, int64 count);
extern int64 tally_read(Tally tally);

#endif
