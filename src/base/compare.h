#ifndef COORD_COMPARE_H
#define COORD_COMPARE_H

/* For sorting: a difference need not fit in an int. */
static inline int
compare_int64(int64 a, int64 b)
{
	return (a > b) - (a < b);
}

#endif
