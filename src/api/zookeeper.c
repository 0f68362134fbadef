/*
 * The functions through which the views ask the listener for its watches.
 *
 * A view has no arguments, and PostgreSQL applies a condition to a function's rows only after all
 * have been made. So each of these takes, for its leading columns, the one value that is wanted.
 * The views pass 0 and '' for all, and the planner puts in whatever a query equates those columns
 * with. The conditions themselves stay, so this saves work and decides no result. The functions are
 * strict, so a value that turns out NULL, which equals nothing, does not trouble the listener.
 */
#include "postgres.h"

#include "api/door.h"
#include "api/zookeeper.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/paths.h"
#include "session/session.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "zookeeper/report.h"

PG_FUNCTION_INFO_V1(coord_zookeeper_watches);
PG_FUNCTION_INFO_V1(coord_zookeeper_watch_counts);

static set_rel_pathlist_hook_type next_hook;

/* Returns whether the current role may use the sessions of ZooKeeper clients. */
static bool
begin_rows(FunctionCallInfo fcinfo)
{
	Caller *caller = sql_reader();

	rows_begin(fcinfo);
	return session_permits(caller, InvalidOid);
}

static void
add_watch(const Watch *watch, void *fcinfo)
{
	text *path = cstring_to_text(watch->path);
	Datum values[] = {Int64GetDatum(watch->session), PointerGetDatum(path),
					  BoolGetDatum(watch->recursive), Int32GetDatum(watch->events),
					  BoolGetDatum(watch->once)};
	bool  nulls[lengthof(values)] = {false};

	rows_add(fcinfo, values, nulls);
	pfree(path);
}

/* coord_store.zookeeper_watches(of_session, at_path): (session, path, recursive, events, once) */
Datum
coord_zookeeper_watches(PG_FUNCTION_ARGS)
{
	if (begin_rows(fcinfo))
		report_visit_watches(PG_GETARG_INT64(0), text_argument(fcinfo, 1), add_watch, fcinfo);
	return 0;
}

static void
add_count(int64 session, int64 watches, void *fcinfo)
{
	Datum values[] = {Int64GetDatum(session), Int64GetDatum(watches)};
	bool  nulls[lengthof(values)] = {false};

	rows_add(fcinfo, values, nulls);
}

/* coord_store.zookeeper_watch_counts(of_session): (session, watches) */
Datum
coord_zookeeper_watch_counts(PG_FUNCTION_ARGS)
{
	if (begin_rows(fcinfo))
		report_visit_counts(PG_GETARG_INT64(0), add_count, fcinfo);
	return 0;
}

/* The call, if the relation is one of the functions above. */
static FuncExpr *
our_call(const RangeTblEntry *entry)
{
	FuncExpr   *call;
	const char *name;

	if (entry->rtekind != RTE_FUNCTION || list_length(entry->functions) != 1)
		return NULL;
	call = (FuncExpr *) linitial_node(RangeTblFunction, entry->functions)->funcexpr;
	if (!IsA(call, FuncExpr))
		return NULL;

	/* A query does not lock its functions, so this one may have been dropped meanwhile. */
	name = get_func_name(call->funcid);
	if (name == NULL ||
		(strcmp(name, "zookeeper_watches") != 0 && strcmp(name, "zookeeper_watch_counts") != 0))
		return NULL;
	return get_func_namespace(call->funcid) == store_installation() ? call : NULL;
}

/* Whether it holds only for values with the same bytes, which is how the listener looks them up. */
static bool
is_plain_equality(const Expr *condition)
{
	const OpExpr *test = (const OpExpr *) condition;

	return IsA(condition, OpExpr) &&
		   (get_opcode(test->opno) == F_INT8EQ ||
			(get_opcode(test->opno) == F_TEXTEQ && OidIsValid(test->inputcollid) &&
			 get_collation_isdeterministic(test->inputcollid)));
}

static bool
stands_for_all(const Const *argument)
{
	if (!IsA(argument, Const) || argument->constisnull)
		return false;
	if (argument->consttype == INT8OID)
		return DatumGetInt64(argument->constvalue) == 0;
	return TextDatumGetCString(argument->constvalue)[0] == '\0';
}

static void
pass_if_fixed(FuncExpr *call, Node *column, Node *value)
{
	int index;

	if (IsA(column, RelabelType))
		column = (Node *) castNode(RelabelType, column)->arg;
	if (!IsA(column, Var) || !is_pseudo_constant_clause(value) || contain_subplans(value))
		return;
	index = castNode(Var, column)->varattno - 1;
	if (index >= 0 && index < list_length(call->args) &&
		stands_for_all(list_nth(call->args, index)))
		lfirst(list_nth_cell(call->args, index)) = copyObjectImpl(value);
}

static void
pass_conditions(PlannerInfo *root, RelOptInfo *relation, Index number, RangeTblEntry *entry)
{
	FuncExpr *call = our_call(entry);
	ListCell *cell;

	foreach (cell, call ? relation->baserestrictinfo : NIL)
	{
		const Expr *condition = lfirst_node(RestrictInfo, cell)->clause;

		if (is_plain_equality(condition))
		{
			pass_if_fixed(call, get_leftop(condition), get_rightop(condition));
			pass_if_fixed(call, get_rightop(condition), get_leftop(condition));
		}
	}
	if (next_hook != NULL)
		next_hook(root, relation, number, entry);
}

void
zookeeper_views_init(void)
{
	next_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = pass_conditions;
}
