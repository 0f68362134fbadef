/* Bringing in many nodes at once: an exact copy of another tree, or what a file asks for. */
#ifndef COORD_COPY_H
#define COORD_COPY_H

#include "tree/tree.h"

/*
 * load.c: nodes with their own versions, times and sequential counters. Revisions are ours.
 *
 * A parent comes before its children, in this load or in an earlier one of the transaction. The top
 * must not exist, unless it is the root. Only the extension's owner may load, and a failure leaves
 * the work half done: abort the transaction.
 */
typedef struct TreeLoad
{
	Caller	   *caller;
	const char *top;

	/* Private, and zero at first. */
	TreeNode parent; /* of the latest node; locked */
	int32	 added;	 /* children that its row does not count yet */
} TreeLoad;

/*
 * Takes the node's path, data (all in its tail), versions, times, children_created and ACL (NULL
 * inherits).
 */
extern CoordResult tree_load(TreeLoad *load, const TreeNode *original);
extern void		   tree_load_finish(TreeLoad *load);

/* apply.c */
typedef struct WantedNode
{
	NodeSpec spec;		  /* without an ACL, a node that exists keeps its own */
	int64	 next_suffix; /* the least that its sequential counter is to be */
} WantedNode;

/*
 * Makes or changes the nodes that differ from a list of WantedNode, which holds a top and the
 * parent of every other node, and which it sorts. With "prune", deletes the top's other
 * descendants, except ephemeral ones and their ancestors. Counts the nodes that it touched. A
 * failure leaves the work half done: abort the transaction.
 */
extern CoordResult tree_apply(Caller *caller, List *wanted, bool prune, int64 *touched);

#endif
