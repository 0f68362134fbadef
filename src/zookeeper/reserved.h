/*
 * /zookeeper, /zookeeper/config and /zookeeper/quota, which clients expect to find.
 *
 * They have no rows, which would collide in a restore and clutter the tree for SQL. So they are
 * empty and read-only. A real node at one of these paths is shown instead.
 */
#ifndef COORD_RESERVED_H
#define COORD_RESERVED_H

#include "tree/tree.h"

extern bool reserved_is(const char *path);

/* As tree_find, but finds the reserved nodes too. */
extern bool reserved_find(const Caller *caller, const char *path, TreeNode *node);

/* Makes num_children count them. */
extern void reserved_count_children(const Caller *caller, TreeNode *node);

/* The paths of those that are shown below top: its children, or all its descendants. */
extern List *reserved_below(const Caller *caller, const char *top, bool recursive);

#endif
