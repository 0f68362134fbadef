/* Deadlines in memory use the monotonic clock, so that a step of the wall clock moves none. */
#ifndef COORD_CLOCK_H
#define COORD_CLOCK_H

#include <time.h>

#include "utils/timestamp.h"

/* Microseconds from an arbitrary start, the same in every process. */
typedef int64 Moment;

#define MOMENT_AT_ONCE ((Moment) 0)
#define MOMENT_NEVER PG_INT64_MAX

static inline int64
clock_read_us(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (int64) now.tv_sec * USECS_PER_SEC + now.tv_nsec / 1000;
}

static inline Moment
clock_now(void)
{
	return clock_read_us(CLOCK_MONOTONIC);
}

/* The processor time that this process has used. Costs a system call. */
static inline int64
clock_cpu_us(void)
{
	return clock_read_us(CLOCK_PROCESS_CPUTIME_ID);
}

static inline Moment
clock_after_ms(int64 ms)
{
	return clock_now() + ms * 1000;
}

/* When the wall clock will show a stored time, unless it steps. */
static inline Moment
clock_at(TimestampTz time)
{
	return clock_now() + Max(time - GetCurrentTimestamp(), 0);
}

static inline int64
clock_unix_us(TimestampTz time)
{
	return time + (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY;
}

/* A timeout for WaitLatch that does not end before the moment. */
static inline long
clock_ms_until(Moment moment)
{
	Moment now = clock_now();

	return moment <= now ? 0 : (long) Min((moment - now - 1) / 1000 + 1, PG_INT32_MAX);
}

#endif
