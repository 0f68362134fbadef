#include "postgres.h"

#include "access/xlog.h"
#include "base/atomic.h"
#include "base/clock.h"
#include "base/counter.h"
#include "base/shared.h"
#include "storage/shmem.h"

/* Above any error of a time zone, and leaves room below 2^53 for over 40,000 promotions by 2130. */
#define TIMELINE_LEAP USECS_PER_DAY

typedef struct Counter
{
	pg_atomic_uint64 last;
	pg_atomic_uint64 lead; /* the most that stored numbers were found to be ahead of the clock */
} Counter;

static Counter *counter;

static Size
counter_size(void)
{
	return sizeof(Counter);
}

static void
counter_attach(const char *name)
{
	bool found;

	counter = ShmemInitStruct(name, counter_size(), &found);
	if (found)
		return;
	pg_atomic_init_u64(&counter->last, 0);
	pg_atomic_init_u64(&counter->lead, 0);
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
	uint64 last = pg_atomic_read_u64(&counter->last);
	uint64 next;

	do
		next = Max(last + 1, floor);
	while (!pg_atomic_compare_exchange_u64(&counter->last, &last, next));
	return (int64) next;
}

static int64
leap_since(int64 timeline)
{
	return Max((int64) GetWALInsertionTimeLine() - timeline, 0) * TIMELINE_LEAP;
}

int64
counter_next(void)
{
	int64 lead = (int64) pg_atomic_read_u64(&counter->lead);

	return advance_to_at_least(clock_unix_us(GetCurrentTimestamp()) + Max(lead, leap_since(1)));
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
counter_resume(int64 newest, TimestampTz drawn_at, int64 timeline)
{
	int64 floor = newest + leap_since(timeline);
	int64 lead = floor - clock_unix_us(drawn_at);

	counter_raise(floor);

	/* Whole days only: the rest is the time between reading the clock and drawing. */
	lead = (lead + TIMELINE_LEAP / 2) / TIMELINE_LEAP * TIMELINE_LEAP;
	atomic_raise(&counter->lead, Max(lead, 0));
}
