/* Checks come in ZooKeeper's order, which decides the status when several would fail. */
#include "postgres.h"

#include "base/counter.h"
#include "base/scratch.h"
#include "base/xact.h"
#include "miscadmin.h"
#include "session/session.h"
#include "zookeeper/encode.h"
#include "zookeeper/reserved.h"
#include "zookeeper/translate.h"
#include "zookeeper/writes.h"

#define RETURN_UNLESS_ZK_OK(call)                                                                  \
	do                                                                                             \
	{                                                                                              \
		Status status_ = (call);                                                                   \
		if (status_ != ZK_OK)                                                                      \
			return status_;                                                                        \
	} while (0)

static bool
is_create(int32 opcode)
{
	return opcode == OP_CREATE || opcode == OP_CREATE2 || opcode == OP_CREATE_CONTAINER ||
		   opcode == OP_CREATE_TTL;
}

bool
writes_include(int32 opcode)
{
	return is_create(opcode) || opcode == OP_DELETE || opcode == OP_SET_DATA ||
		   opcode == OP_SET_ACL || opcode == OP_MULTI || opcode == OP_CLOSE_SESSION;
}

bool
writes_need_savepoint(const Request *request)
{
	return request->opcode == OP_MULTI || request->opcode == OP_CLOSE_SESSION;
}

static bool
is_ephemeral(CreateMode mode)
{
	return mode == CREATE_EPHEMERAL || mode == CREATE_EPHEMERAL_SEQUENTIAL;
}

static bool
is_sequential(CreateMode mode)
{
	return mode == CREATE_SEQUENTIAL || mode == CREATE_EPHEMERAL_SEQUENTIAL ||
		   mode == CREATE_TTL_SEQUENTIAL;
}

static bool
has_ttl(CreateMode mode)
{
	return mode == CREATE_TTL || mode == CREATE_TTL_SEQUENTIAL;
}

/* Whether a parent can be told from it, even if it is no valid path. */
static bool
names_a_parent(Bytes path)
{
	return path.length <= PATH_MAX_BYTES && memchr(path.start, '/', path.length) &&
		   !memchr(path.start, '\0', path.length);
}

/* NULL unless what precedes the last slash is a valid path. */
static char *
parent_of(Bytes path)
{
	if (!names_a_parent(path))
		return NULL;
	path.length = Max(path_parent_length(path.start, path.length), 1);
	return translate_path(path, false);
}

/* ZooKeeper looks at the parent before it notices that the child's name is impossible. */
static Status
refuse_name(const Caller *caller, Bytes path, int permission, Status refusal)
{
	const char *parent_path = parent_of(path);
	TreeNode	parent;

	if (parent_path == NULL)
		return ZK_NO_NODE;
	RETURN_UNLESS_ZK_OK(translate_result(tree_get(caller, parent_path, permission, &parent)));
	return refusal;
}

/* For a write that needs the node at path: a reserved one exists, but cannot be changed. */
static Status
status_of_write(CoordResult result, const char *path)
{
	if (result == RESULT_NO_NODE && path != NULL && reserved_is(path))
		return ZK_NO_AUTH;
	return translate_result(result);
}

static bool
has_valid_mode(const Request *request)
{
	if (request->mode < CREATE_PERSISTENT || request->mode > CREATE_TTL_SEQUENTIAL)
		return false;
	if (has_ttl(request->mode))
		return request->ttl_ms > 0 && request->ttl_ms <= TTL_MAX_MS;
	return request->opcode != OP_CREATE_TTL || request->ttl_ms < 0;
}

static Status
run_create(Caller *caller, int64 session, const Request *request, StringInfo out)
{
	NodeSpec	spec = {0};
	TreeNode	node;
	CoordResult result;

	if (!has_valid_mode(request) || !names_a_parent(request->path))
		return ZK_BAD_ARGUMENTS;
	RETURN_UNLESS_ZK_OK(translate_acl(caller, request->acl, &spec.acl));
	spec.sequential = is_sequential(request->mode);
	spec.path = translate_path(request->path, spec.sequential);
	if (spec.path == NULL)
		return refuse_name(caller, request->path, PERMIT_CREATE, ZK_BAD_ARGUMENTS);
	if (!spec.sequential && reserved_is(spec.path))
		return ZK_NODE_EXISTS;
	spec.data = translate_data(request->data);
	spec.session = is_ephemeral(request->mode) ? session : 0;
	spec.ttl_ms = has_ttl(request->mode) ? request->ttl_ms : 0;
	spec.container = request->mode == CREATE_CONTAINER;

	result = tree_create(caller, &spec, &node);
	if (result != RESULT_OK)
		return status_of_write(result, parent_of(request->path));
	encode_string(out, node.path);
	if (request->opcode != OP_CREATE)
		encode_stat(out, &node);
	return ZK_OK;
}

static Status
run_delete(Caller *caller, const Request *request)
{
	const char *path = translate_path(request->path, false);
	int64		removed;

	if (!names_a_parent(request->path) || (path && (path_is_root(path) || reserved_is(path))))
		return ZK_BAD_ARGUMENTS;
	if (path == NULL)
		return refuse_name(caller, request->path, PERMIT_DELETE, ZK_NO_NODE);
	return translate_result(tree_delete(caller, path, request->version, false, &removed));
}

/* setData, setACL and check. */
static Status
run_on_node(Caller *caller, const Request *request, StringInfo out)
{
	const char *path = translate_path(request->path, false);
	NodeAcl	   *acl;
	TreeNode	node;
	CoordResult result;

	if (path == NULL)
		return ZK_BAD_ARGUMENTS;
	if (request->opcode == OP_CHECK)
		return status_of_write(tree_check(caller, path, request->version), path);
	if (request->opcode == OP_SET_DATA)
		result = tree_set(caller, path, translate_data(request->data), request->version, &node);
	else
	{
		RETURN_UNLESS_ZK_OK(translate_acl(caller, request->acl, &acl));
		result = tree_set_acl(caller, path, acl, request->version, false, &node);
	}
	RETURN_UNLESS_ZK_OK(status_of_write(result, path));
	reserved_count_children(caller, &node);
	encode_stat(out, &node);
	return ZK_OK;
}

static Status
run_operation(Caller *caller, int64 session, const Request *request, StringInfo out)
{
	if (is_create(request->opcode))
		return run_create(caller, session, request, out);
	if (request->opcode == OP_DELETE)
		return run_delete(caller, request);
	return run_on_node(caller, request, out);
}

static List *
add_path(List *paths, char *path)
{
	return path ? lappend(paths, path) : paths;
}

/* Takes a multi's locks in the core's order, so that its one revision can be drawn after them. */
static CoordResult
lock_operations(Caller *caller, int64 session, Items operations)
{
	List   *paths = NIL;
	bool	needs_session = false;
	Request operation;

	while (decode_next_operation(&operations, &operation))
	{
		if (is_create(operation.opcode))
			needs_session |= is_ephemeral(operation.mode);
		else
			paths = add_path(paths, translate_path(operation.path, false));
		if (is_create(operation.opcode) || operation.opcode == OP_DELETE)
			paths = add_path(paths, parent_of(operation.path));
	}
	if (needs_session)
		RETURN_UNLESS_OK(session_use(caller, session, NULL));
	return tree_lock_all(caller, paths);
}

/* In a multi the mode of a create decides whether its entry has a stat, whatever its opcode. */
static Opcode
entry_opcode(Request *operation)
{
	if (!is_create(operation->opcode))
		return operation->opcode;
	if (operation->mode == CREATE_CONTAINER || has_ttl(operation->mode))
		return OP_CREATE2;
	return OP_CREATE;
}

/* Returns the status of the first operation that fails, and then out says which that was. */
static Status
run_operations(Caller *caller, int64 session, Items operations, StringInfo out)
{
	MemoryContext scratch = scratch_begin();
	int			  start = out->len;
	int			  succeeded = 0;
	Status		  status = ZK_OK;
	Request		  operation;

	while (status == ZK_OK && decode_next_operation(&operations, &operation))
	{
		operation.opcode = entry_opcode(&operation);
		encode_entry(out, operation.opcode);
		status = run_operation(caller, session, &operation, out);
		succeeded += status == ZK_OK;
		MemoryContextReset(scratch);
		CHECK_FOR_INTERRUPTS();
	}
	scratch_end(scratch);
	if (status != ZK_OK)
	{
		out->len = start;
		while (succeeded-- > 0)
			encode_failed_entry(out, ZK_OK);
		encode_failed_entry(out, status);
		while (decode_next_operation(&operations, &operation))
			encode_failed_entry(out, ZK_RUNTIME_INCONSISTENCY);
	}
	encode_end_of_entries(out);
	return status;
}

static Status
run_multi(Caller *caller, int64 session, Items operations, bool lock_first, StringInfo out)
{
	Status status;

	if (lock_first)
		RETURN_UNLESS_ZK_OK(translate_result(lock_operations(caller, session, operations)));
	caller->revision = counter_next();
	status = run_operations(caller, session, operations, out);
	caller->revision = 0;
	return status;
}

static Status
run_in_savepoint(Caller *caller, int64 session, const Request *request, bool lock_first,
				 StringInfo out)
{
	Savepoint savepoint;
	Status	  status;

	store_end_gathering();
	savepoint = xact_begin_savepoint();
	store_begin_gathering();
	if (request->opcode == OP_MULTI)
		status = run_multi(caller, session, request->operations, lock_first, out);
	else
		status = translate_result(session_close(caller, session));
	store_end_gathering();
	xact_end_savepoint(savepoint, status == ZK_OK);
	store_begin_gathering();
	return status;
}

Status
writes_run(Caller *caller, int64 session, const Request *request, bool retried, StringInfo out)
{
	int	   start = out->len;
	Status status;

	if (!writes_need_savepoint(request))
		return run_operation(caller, session, request, out);

	/*
	 * Locking first costs a second lookup of each node, and is needed only where others write. A
	 * retry always does, or it would leave dead rows each time until the open transaction ends.
	 */
	status = run_in_savepoint(caller, session, request, retried, out);
	if (status == ZK_WOULD_BLOCK && request->opcode == OP_MULTI && !retried)
	{
		out->len = start;
		status = run_in_savepoint(caller, session, request, true, out);
	}

	/* The failure of one of a multi's operations is told in the reply's body. */
	return out->len > start && status != ZK_WOULD_BLOCK ? ZK_OK : status;
}
