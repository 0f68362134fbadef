#include "postgres.h"

#include "base/database.h"
#include "miscadmin.h"

void
tallies_init(Tallies *tallies)
{
	for (int shard = 0; shard < TALLY_SHARDS; shard++)
		for (int tally = 0; tally < TALLY_COUNT; tally++)
			pg_atomic_init_u64(&tallies->shards[shard].counts[tally], 0);
}

void
tally_add(Tally tally, int64 count)
{
	if (my_database != NULL)
		pg_atomic_fetch_add_u64(
			&my_database->tallies.shards[MyProcPid % TALLY_SHARDS].counts[tally], count);
}

int64
tally_read(Tally tally)
{
	uint64 total = 0;

	for (int shard = 0; my_database != NULL && shard < TALLY_SHARDS; shard++)
		total += pg_atomic_read_u64(&my_database->tallies.shards[shard].counts[tally]);
	return (int64) total;
}
