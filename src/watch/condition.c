#include "postgres.h"

#include <time.h>

#include "base/xact.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timeout.h"
#include "watch/condition.h"

#define EVALUATION_MAX_MS 100

/* After so many timeouts in a row a condition is no longer tried. One may be mere load. */
#define MAX_TIMEOUTS 3

/*
 * Expiry waits while the worker evaluates, so a round has only so much processor time for the
 * conditions that are slow. Any number of quick ones cost nothing of it.
 */
#define SLOW_EVALUATION (CLOCKS_PER_SEC / 200)
#define SLOW_BUDGET (CLOCKS_PER_SEC / 2)

static clock_t slow_time_of_round;

typedef struct Evaluation
{
	JsonPath *predicate;
	Jsonb	 *value;
	bool	  holds;
} Evaluation;

/* value @@ predicate, where unknown is false. */
static void
evaluate(void *argument)
{
	Evaluation *evaluation = argument;
	LOCAL_FCINFO(fcinfo, 2);
	Datum result;

	InitFunctionCallInfoData(*fcinfo, NULL, 2, InvalidOid, NULL, NULL);
	fcinfo->args[0] = (NullableDatum){PointerGetDatum(evaluation->value), false};
	fcinfo->args[1] = (NullableDatum){PointerGetDatum(evaluation->predicate), false};
	result = jsonb_path_match_opr(fcinfo);
	evaluation->holds = !fcinfo->isnull && DatumGetBool(result);
}

static bool
is_predicate(JsonPathItem *item)
{
	switch (item->type)
	{
		case jpiAnd:
		case jpiOr:
		case jpiNot:
		case jpiIsUnknown:
		case jpiEqual:
		case jpiNotEqual:
		case jpiLess:
		case jpiGreater:
		case jpiLessOrEqual:
		case jpiGreaterOrEqual:
		case jpiExists:
		case jpiStartsWith:
		case jpiLikeRegex:
			return !jspHasNext(item);
		default:
			return false;
	}
}

static char *
predicate_text(JsonPath *predicate)
{
	return DatumGetCString(DirectFunctionCall1(jsonpath_out, PointerGetDatum(predicate)));
}

/* In the printed form a variable is $"name", and every other quote opens a string or a key. */
static bool
mentions_variable(const char *text)
{
	bool quoted = false;

	for (const char *at = text; *at != '\0'; at++)
	{
		if (quoted && *at == '\\')
			at++;
		else if (*at == '"')
			quoted = !quoted;
		else if (!quoted && at[0] == '$' && at[1] == '"')
			return true;
	}
	return false;
}

CoordResult
condition_validate(JsonPath *predicate)
{
	JsonPathItem top;

	jspInit(&top, predicate);
	if (!is_predicate(&top))
		return fail_with_hint(RESULT_BAD_ARGUMENT,
							  "Write a test, such as '$.load > 0.8' or 'exists($.error)'.",
							  "condition %s is not a predicate", predicate_text(predicate));
	if (mentions_variable(predicate_text(predicate)))
		return fail_with_hint(RESULT_BAD_ARGUMENT, "Write the value in its place.",
							  "condition %s has a variable", predicate_text(predicate));
	return RESULT_OK;
}

static void
parse_input(void *argument)
{
	ConditionInput *input = argument;
	int				length = (int) input->change->data_length;
	char		   *data = memcpy(palloc0(length + 1), input->change->data, length);

	input->value = DatumGetJsonbP(
		DirectFunctionCall1(jsonb_in, CStringGetDatum(pg_any_to_server(data, length, PG_UTF8))));
}

/* The lock timeout is the one timer whose error a worker can tell from a request to stop. */
static void
evaluate_briefly(void *argument)
{
	enable_timeout_after(LOCK_TIMEOUT, EVALUATION_MAX_MS);
	PG_TRY();
	{
		evaluate(argument);
	}
	PG_FINALLY();
	{
		disable_timeout(LOCK_TIMEOUT, true);
	}
	PG_END_TRY();
	CHECK_FOR_INTERRUPTS();
}

void
condition_begin_round(void)
{
	slow_time_of_round = 0;
}

bool
condition_holds(Condition *condition, ConditionInput *input)
{
	const Record *change = input->change;
	Evaluation	  evaluation = {condition->predicate};
	int			  error;
	clock_t		  spent;

	if (condition->predicate == NULL || change->kind == RECORD_DELETED ||
		change->kind == RECORD_CHILDREN || change->data_omitted)
		return true;

	if (!input->parsed && change->data != NULL)
		xact_try(parse_input, input);
	input->parsed = true;
	if (input->value == NULL)
		return false;
	if (condition->timeouts == MAX_TIMEOUTS || slow_time_of_round > SLOW_BUDGET)
		return true;

	evaluation.value = input->value;
	spent = -clock();
	error = xact_try(evaluate_briefly, &evaluation);
	spent += clock();
	if (spent > SLOW_EVALUATION)
		slow_time_of_round += spent;
	condition->timeouts = error == ERRCODE_LOCK_NOT_AVAILABLE ? condition->timeouts + 1 : 0;
	return error != 0 || evaluation.holds;
}
