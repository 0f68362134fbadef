#include "postgres.h"

#include "access/xlog.h"
#include "base/counter.h"
#include "base/shared.h"
#include "port/atomics.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#define USECS_FROM_1970_TO_2000 ((POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY)

/* Above any error of a time zone, and leaves room below 2^53 for over 40,000 promotions by 2130. */
#define TIMELINE_LEAP USECS_PER_DAY

static pg_atomic_uint64 *last_number;

static Size
counter_size(void)
{
	return sizeof(*last_number);
}

static void
counter_attach(const char *name)
{
	bool found;

	last_number = ShmemInitStruct(name, counter_size(), &found);
	if (!found)
		pg_atomic_init_u64(last_number, 0);
}

void
counter_init(void)
{
	static const SharedArea area = {"pg_coord counter", counter_size, counter_attach};

	shared_register(&area);
}

static int64
advance_to_at_least(uint64 floor)
{
	uint64 last = pg_atomic_read_u64(last_number);
	uint64 next;

	do
		next = Max(last + 1, floor);
	while (!pg_atomic_compare_exchange_u64(last_number, &last, next));
	return (int64) next;
}

int64
counter_next(void)
{
	int64 promotions = (int64) GetWALInsertionTimeLine() - 1;

	return advance_to_at_least(GetCurrentTimestamp() + USECS_FROM_1970_TO_2000 +
							   promotions * TIMELINE_LEAP);
}

int64
counter_step(void)
{
	return advance_to_at_least(0);
}

void
counter_raise(int64 floor)
{
	advance_to_at_least(Max(floor, 0));
}

void
counter_resume(int64 newest, int64 timeline)
{
	int64 promotions = (int64) GetWALInsertionTimeLine() - timeline;

	counter_raise(newest + Max(promotions, 0) * TIMELINE_LEAP);
}
