/* A watch's condition: a jsonpath predicate on the value written. */
#ifndef COORD_CONDITION_H
#define COORD_CONDITION_H

#include "base/result.h"
#include "log/record.h"
#include "utils/jsonpath.h"

typedef struct Condition
{
	JsonPath *predicate; /* NULL for none */
	int		  timeouts;	 /* in a row */
} Condition;

/* Lets all the conditions that one change meets share one parse. Starts as {change}. */
typedef struct ConditionInput
{
	const Record *change;
	bool		  parsed;
	Jsonb		 *value; /* NULL if the data is not JSON */
} ConditionInput;

/* RESULT_BAD_ARGUMENT unless it is a predicate that can be evaluated. */
extern CoordResult condition_validate(JsonPath *predicate);

/* For the worker, at the start of each of its transactions. */
extern void condition_begin_round(void);

/*
 * For the worker. Raises no error and takes bounded time, since one watch must not hold up the
 * others. What cannot be judged holds: a watcher is woken for nothing rather than left asleep.
 */
extern bool condition_holds(Condition *condition, ConditionInput *input);

#endif
