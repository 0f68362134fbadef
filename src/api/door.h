/*
 * The SQL door: arguments in, rows and errors out.
 *
 * Functions are not declared STRICT, so that a NULL argument is an error and never a silent no-op.
 * Each *_argument function raises 22023 for NULL, with the argument's name; those called
 * optional_* return NULL or 0 for it.
 */
#ifndef COORD_DOOR_H
#define COORD_DOOR_H

#include "base/caller.h"
#include "base/result.h"
#include "fmgr.h"
#include "funcapi.h"
#include "store/blob.h"

/* The current role, with unbounded patience. Every function starts with one of these. */
extern Caller *sql_reader(void); /* also on a standby */
extern Caller *sql_caller(void); /* on the primary */
extern Caller *sql_writer(void); /* on the primary, in a transaction that may write */

/* As sql_caller, but answers even while a synchronous standby lacks what it may have read. */
extern Caller *sql_heartbeater(void);

/* Returns the argument as it is. */
extern Datum required_argument(FunctionCallInfo fcinfo, int index);

/* For messages: the name that the function's declaration gives it. */
extern const char *argument_name(FunctionCallInfo fcinfo, int index);

extern bool	 bool_argument(FunctionCallInfo fcinfo, int index);
extern int64 int64_argument(FunctionCallInfo fcinfo, int index);
extern int64 bounded_argument(FunctionCallInfo fcinfo, int index, int64 min, int64 max);
extern char *text_argument(FunctionCallInfo fcinfo, int index);
extern char *optional_text_argument(FunctionCallInfo fcinfo, int index);

/* An array of any type, without NULL elements. Returns how many. */
extern int array_argument(FunctionCallInfo fcinfo, int index, Datum **elements);

/* An interval in milliseconds, rounded up. */
extern int64 duration_argument(FunctionCallInfo fcinfo, int index, int64 min_ms, int64 max_ms);

/* The same for a wait. Unless it is zero: 25001 in a transaction that has written. */
extern int64 wait_argument(FunctionCallInfo fcinfo, int index);

extern char *path_argument(FunctionCallInfo fcinfo, int index);
extern char *path_prefix_argument(FunctionCallInfo fcinfo, int index);
extern int32 version_argument(FunctionCallInfo fcinfo, int index);

/* Raises what path_argument would, for a path put together from other arguments. */
extern void require_valid_path(const char *path);

/* text, bytea, json or jsonb, as the function is declared; NULL for NULL. */
extern bytea *data_argument(FunctionCallInfo fcinfo, int index);

/*
 * A session id. The core renews the session on entry, when it is used; sql_leave_session renews it
 * on exit, and does nothing for 0 or for a session that has ended meanwhile.
 */
extern int64 session_argument(FunctionCallInfo fcinfo, int index);
extern int64 optional_session_argument(FunctionCallInfo fcinfo, int index);
extern void	 sql_leave_session(Caller *caller, int64 session);

/* A node's data as text. If it is not UTF-8: 22021 naming the node, or NULL when path is NULL. */
extern text *data_as_text(const Blob *stored, const char *path);

/* The way back: text as the UTF-8 that is stored. */
extern bytea *text_as_data(const char *value);

/* From texts such as role:app:cdrwa. Raises what coord.set_acl does. */
extern struct varlena *acl_of_texts(const Datum *texts, int count);
extern struct varlena *acl_of_array(Datum array);

/* Between these two, an error names the node that was being read. */
extern void node_context_begin(ErrorContextCallback *context, const char *path);
extern void node_context_end(const ErrorContextCallback *context);

/* For a function that returns a set: call rows_begin, then rows_add for each, and return 0. */
extern void rows_begin(FunctionCallInfo fcinfo);
extern void rows_add(FunctionCallInfo fcinfo, Datum *values, bool *nulls);

#endif
