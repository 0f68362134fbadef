#include "postgres.h"

#include "utils/memutils.h"
#include "zookeeper/encode.h"
#include "zookeeper/memo.h"
#include "zookeeper/reads.h"
#include "zookeeper/reserved.h"
#include "zookeeper/translate.h"
#include "zookeeper/watches.h"

/* A small multiRead can name a large node many times, and everyone waits while it is served. */
#define MULTI_READ_MAX_BYTES (32 * 1024 * 1024)

typedef struct Listing
{
	StringInfo out;
	int		   placeholder;
	int32	   count;
} Listing;

bool
reads_include(int32 opcode)
{
	return opcode == OP_EXISTS || opcode == OP_GET_DATA || opcode == OP_GET_ACL ||
		   opcode == OP_GET_CHILDREN || opcode == OP_GET_CHILDREN2 || opcode == OP_MULTI_READ ||
		   opcode == OP_GET_EPHEMERALS || opcode == OP_GET_ALL_CHILDREN_NUMBER;
}

static void
list_string(Listing *listing, const char *string)
{
	encode_string(listing->out, string);
	encode_fill(listing->out, listing->placeholder, ++listing->count);
}

static bool
list_child(const TreeNode *child, void *listing)
{
	list_string(listing, path_name(child->path));
	return true;
}

static void
encode_children(const Caller *caller, const TreeNode *node, StringInfo out)
{
	Listing	  listing = {out};
	ListCell *path;

	if (node->num_children > 0 && memo_recall(node, MEMO_CHILDREN, out))
		return;
	listing.placeholder = encode_placeholder(out);
	if (node->num_children == 0)
		return;

	tree_child_paths(caller, node->path, list_child, &listing);
	foreach (path, reserved_below(caller, node->path, false))
		list_string(&listing, path_name(lfirst(path)));
	if (!reserved_is(node->path))
		memo_keep(node, MEMO_CHILDREN, out, listing.placeholder);
}

static void
encode_node_data(const TreeNode *node, StringInfo out)
{
	bool costly = blob_is_out_of_line(&node->data);
	int	 start = out->len;

	if (costly && memo_recall(node, MEMO_DATA, out))
		return;
	encode_data(out, &node->data);
	if (costly)
		memo_keep(node, MEMO_DATA, out, start);
}

static int32
count_descendants(const Caller *caller, const char *path)
{
	int64 count = list_length(reserved_below(caller, path, true)) + tree_count_below(caller, path);

	return (int32) Min(count, PG_INT32_MAX);
}

static Status
read_node(const Caller *caller, int32 opcode, const char *path, StringInfo out)
{
	int		 needed = opcode == OP_GET_ACL ? PERMIT_READ | PERMIT_ADMIN : PERMIT_READ;
	TreeNode node;

	if (path == NULL || !reserved_find(caller, path, &node))
		return ZK_NO_NODE;
	if (opcode != OP_EXISTS && !acl_permits(node.acl, caller, needed))
		return ZK_NO_AUTH;

	if (opcode == OP_GET_DATA)
		encode_node_data(&node, out);
	else if (opcode == OP_GET_ACL)
		encode_acl(out, acl_entries_for(node.acl, caller));
	else if (opcode == OP_GET_CHILDREN || opcode == OP_GET_CHILDREN2)
		encode_children(caller, &node, out);
	else if (opcode == OP_GET_ALL_CHILDREN_NUMBER)
		pq_sendint32(out, count_descendants(caller, path));

	if (opcode != OP_GET_CHILDREN && opcode != OP_GET_ALL_CHILDREN_NUMBER)
		encode_stat(out, &node);
	return ZK_OK;
}

static void
arm_if_asked(Connection *connection, const Request *request, const char *path, Status status)
{
	if (!request->watch || path == NULL)
		return;
	if (request->opcode == OP_EXISTS)
		watches_arm(connection, path, WATCH_EXISTENCE);
	else if (status == ZK_OK)
		watches_arm(connection, path, request->opcode == OP_GET_DATA ? WATCH_DATA : WATCH_CHILDREN);
}

static Status
read_many(Connection *connection, Items operations, StringInfo out)
{
	MemoryContext outer = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(outer, "operation", ALLOCSET_DEFAULT_SIZES);
	Request		  operation;
	int			  limit = out->len + MULTI_READ_MAX_BYTES;

	while (decode_next_operation(&operations, &operation))
	{
		int			start = out->len;
		const char *path;
		Status		status;

		if (out->len > limit)
			connection_close(connection, "the reply to a multiRead is longer than 32 MB");
		if (connection->phase == PHASE_CLOSED)
			return ZK_HANG_UP;
		MemoryContextSwitchTo(scratch);
		path = translate_path(operation.path, false);
		encode_entry(out, operation.opcode);
		status = read_node(&connection->caller, operation.opcode, path, out);
		if (status != ZK_OK)
		{
			out->len = start;
			encode_failed_entry(out, status);
		}
		arm_if_asked(connection, &operation, path, status);
		MemoryContextSwitchTo(outer);
		MemoryContextReset(scratch);
		connection_charge(connection);
	}
	encode_end_of_entries(out);
	return ZK_OK;
}

static Status
read_ephemerals(const Connection *connection, Bytes prefix, StringInfo out)
{
	Listing	  listing = {out, encode_placeholder(out)};
	ListCell *cell;

	foreach (cell, tree_ephemerals(&connection->caller, connection->session))
	{
		const char *path = ((TreeNode *) lfirst(cell))->path;

		if (strlen(path) >= prefix.length && memcmp(path, prefix.start, prefix.length) == 0)
			list_string(&listing, path);
	}
	return ZK_OK;
}

Status
reads_run(Connection *connection, const Request *request, StringInfo out)
{
	const char *path;
	Status		status;

	if (request->opcode == OP_MULTI_READ)
		return read_many(connection, request->operations, out);
	if (request->opcode == OP_GET_EPHEMERALS)
		return read_ephemerals(connection, request->path, out);
	if (request->opcode == OP_EXISTS && memchr(request->path.start, '\0', request->path.length))
		return ZK_BAD_ARGUMENTS; /* the one bad path that ZooKeeper does not simply miss */
	path = translate_path(request->path, false);
	status = read_node(&connection->caller, request->opcode, path, out);
	arm_if_asked(connection, request, path, status);
	return status;
}
