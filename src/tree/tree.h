/*
 * The tree of nodes.
 *
 * One row holds one node, keyed by (depth, path), so a node's children are one index range in byte
 * order, and each level of a subtree is one more. A change of data touches no indexed column.
 *
 * Invariants:
 * - Whoever adds or removes a node holds its parent's row. So a locked node's children neither
 *	 come nor go, and its counters are exact.
 * - One call takes its locks in one order: the session, then groups, then nodes in key order.
 * - A revision is drawn after the node is locked, so a node's revisions only grow.
 * - The root has no row until it is first written, since a seeded row would collide in a restore.
 *
 * Paths are valid (path.h) and in the server's encoding. Checks come in ZooKeeper's order.
 */
#ifndef COORD_TREE_H
#define COORD_TREE_H

#include "base/clock.h"
#include "log/record.h"
#include "store/blob.h"
#include "store/store.h"
#include "tree/acl.h"
#include "tree/path.h"

#define ANY_VERSION (-1)

/* Of a sequential name. */
#define SUFFIX_DIGITS 10

/* ZooKeeper's bound: 40 bits. */
#define TTL_MAX_MS ((INT64CONST(1) << 40) - 1)

typedef struct TreeNode
{
	RowId		row;
	int64		created_rev;
	int64		modified_rev;
	int64		children_rev;
	TimestampTz created_at;
	TimestampTz modified_at;
	int64		children_created; /* the next sequential suffix */
	int32		version;
	int32		children_version;
	int32		acl_version;
	int32		num_children;
	int64		session;  /* 0 unless ephemeral */
	int64		ttl_ms;	  /* 0 unless a TTL node */
	TimestampTz sweep_at; /* when the sweep next looks at it; 0 for never */
	int16		depth;
	bool		container;
	const char *path;
	NodeAcl	   *acl;
	Blob		data;
} TreeNode;

/* What to create. All but the path may be left zero. */
typedef struct NodeSpec
{
	const char *path; /* with "sequential", what precedes the suffix */
	bytea	   *data;
	NodeAcl	   *acl; /* NULL for the parent's */
	int64		session;
	int64		ttl_ms;
	bool		container;
	bool		sequential;
	bool		parents;		   /* make missing ancestors... */
	bool		container_parents; /* ...as containers */
} NodeSpec;

/* What else is going in the same call. */
typedef enum Deletion
{
	DELETED_ALONE,
	DELETED_WITH_PARENT,
	DELETED_WITH_SESSION
} Deletion;

/* Lets the recipes follow the ephemeral nodes that they are made of, whichever door they come
 * through. */
typedef struct TreeObserver
{
	/* The node is written and its parent is locked. */
	void (*created)(Caller *caller, const TreeNode *node);

	/*
	 * The node and its parent are locked, and nothing is changed yet. May take further locks, and
	 * stops the deletion by failing. The deletion may still fail afterwards.
	 */
	CoordResult (*deleting)(Caller *caller, const TreeNode *node);

	/* The node is gone. */
	void (*deleted)(Caller *caller, const TreeNode *node, Deletion deletion);
} TreeObserver;

/* Returns false to stop. What it allocates is freed before the next node. */
typedef bool (*NodeVisitor)(const TreeNode *node, void *argument);

extern void tree_observe(const TreeObserver *observer);

/* These allocate, so they are not in path.h. The root is its own parent. */
extern char *tree_parent_path(const char *path);
extern char *tree_join_path(const char *parent, const char *name);

/* Reading, under caller->snapshot. */

/* Checks no permission. */
extern bool tree_find(const Caller *caller, const char *path, TreeNode *node);

/* The same, for the version of a node that a query has met. Needs a snapshot. */
extern bool tree_find_version(const Caller *caller, RowId row, TreeNode *node);

/* Needs any of the permissions. */
extern CoordResult tree_get(const Caller *caller, const char *path, int permissions,
							TreeNode *node);

/* RESULT_NOT_ALLOWED unless the caller has any of the permissions. */
extern CoordResult tree_permit(const Caller *caller, const TreeNode *node, int permissions);

/* Needs to read the parent. Visits all children named above "after" (or NULL), in byte order. */
extern CoordResult tree_children(const Caller *caller, const char *path, const char *after,
								 TreeNode *parent, NodeVisitor visit, void *argument);

/* Checks no permission. Visits all children in byte order, with only their paths and depths set. */
extern void tree_child_paths(const Caller *caller, const char *path, NodeVisitor visit,
							 void *argument);

/* Checks no permission. */
extern int64 tree_count_below(const Caller *caller, const char *path);

/* Checks no permission. Visits a node and all below it, in key order. */
extern void tree_subtree(const Caller *caller, const char *path, NodeVisitor visit, void *argument);

/* The TreeNodes that a session owns. */
extern List *tree_ephemerals(const Caller *caller, int64 session);

/* The record points into the node. Data past the length is omitted. */
extern Record tree_record(RecordKind kind, const TreeNode *node, size_t max_data_length);

/* Writing. "node" receives the new state. */

extern CoordResult tree_create(Caller *caller, const NodeSpec *spec, TreeNode *node);
extern CoordResult tree_set(Caller *caller, const char *path, bytea *data, int32 version,
							TreeNode *node);
extern CoordResult tree_put(Caller *caller, const char *path, bytea *data, int64 session,
							TreeNode *node);
extern CoordResult tree_increment(Caller *caller, const char *path, int64 amount, int64 *value);
extern CoordResult tree_check(Caller *caller, const char *path, int32 version);
extern CoordResult tree_set_acl(Caller *caller, const char *path, NodeAcl *acl, int32 version,
								bool recursive, TreeNode *node);
extern CoordResult tree_delete(Caller *caller, const char *path, int32 version, bool recursive,
							   int64 *removed);

/* Locks a node for writing. Checks no permission. */
extern CoordResult tree_lock(Caller *caller, const char *path, TreeNode *node);

/* Locks those of the paths that exist, in key order. Sorts the list. */
extern CoordResult tree_lock_all(Caller *caller, List *paths);

/*
 * Locks the node at spec->path, making it first if it is missing; "made" says which. The caller
 * has already used spec->session.
 */
extern CoordResult tree_lock_or_create(Caller *caller, const NodeSpec *spec, TreeNode *node,
									   bool *made);

/* Background work. */

/* A SessionHolding: deletes the session's nodes. */
extern CoordResult tree_release_session(Caller *caller, int64 session);

/* DUTY_SWEEP: deletes emptied containers and TTL nodes whose time has come. */
extern Moment tree_sweep(void);

/* DUTY_ADOPT: finds ephemeral nodes that a restore brought without their sessions. */
extern Moment tree_adopt_orphans(void);

#endif
