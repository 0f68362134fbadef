/* What the files of the tree share. */
#ifndef COORD_TREE_INTERNAL_H
#define COORD_TREE_INTERNAL_H

#include "tree/tree.h"

extern const StoreTable	   node_table;
extern const TreeObserver *tree_observer;

/* node.c */
extern TreeNode	   node_key(const char *path);
extern CoordResult node_missing(const char *path);
extern CoordResult node_lock(Caller *caller, const char *path, LockTupleMode mode, TreeNode *node);
extern CoordResult node_check_version(const TreeNode *node, int32 version);
extern CoordResult node_check_data(const char *path, const bytea *data);
extern int64	   node_draw_revision(const Caller *caller);
extern int32	   node_next_version(int32 version);

/* Of a locked or a new node, whose row is then to be written. */
extern void node_replace_data(TreeNode *node, bytea *data);

/* Of a node that exists. Never writes the root's row, which a restore may be about to bring. */
extern CoordResult node_lock_parent(Caller *caller, const char *path, TreeNode *parent);

/* Reads a node that this transaction has locked. */
extern TreeNode node_held(const char *path);

/* Counts a child in (+1) or out (-1) of a locked parent, and logs that. */
extern void node_count_child(TreeNode *parent, int change, int64 revision);

/* The same in memory and in the log only, for a parent whose row is about to be deleted. */
extern void node_count_child_unwritten(TreeNode *parent, int change, int64 revision);

/*
 * Locks a node and all below it, and gives their paths in key order. "check" sees each node once it
 * is locked.
 */
extern CoordResult node_lock_subtree(Caller *caller, const char *path,
									 CoordResult (*check)(Caller *caller, const TreeNode *node),
									 List **paths);

/* read.c */
extern StoreScan *node_scan_session(int64 session, Snapshot snapshot);

/* Ends the scan. Returns whether it met a node and the visitor wants more. */
extern bool node_visit_scan(StoreScan *scan, NodeVisitor visit, void *argument);

/* create.c: whether a locked parent can get a child at this path. */
extern CoordResult node_check_vacancy(const TreeNode *parent, const char *path);

/* delete.c: both need the node and its parent locked. */
extern CoordResult delete_prepare(Caller *caller, const TreeNode *node);
extern void delete_leaf(Caller *caller, TreeNode *parent, const TreeNode *node, Deletion deletion);

/* record.c */
extern void node_log_change(RecordKind kind, const TreeNode *node, int64 revision);

/* sweep.c: call before writing a node that may just have become one for the sweep. */
extern void sweep_schedule(TreeNode *node);

#endif
