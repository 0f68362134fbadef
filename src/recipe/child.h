/* Recipes keep their state in the children of a path that the user chose. */
#ifndef COORD_RECIPE_CHILD_H
#define COORD_RECIPE_CHILD_H

#include "tree/tree.h"

/* Locks the path's node. One that has to be made is a container, so that it leaves no trace. */
static inline CoordResult
child_lock_parent(Caller *caller, const char *path, TreeNode *parent)
{
	NodeSpec spec = {.path = path, .container = true, .parents = true, .container_parents = true};
	bool	 made;

	return tree_lock_or_create(caller, &spec, parent, &made);
}

/* Refuses a path that is in use for something else than "purpose". */
static inline CoordResult
child_is_stray(const char *parent, const char *name, const char *purpose)
{
	return fail_with_hint(RESULT_BAD_ARGUMENT, "Choose a path that is used for nothing else.",
						  "node \"%s\" cannot be a %s, because it has the child \"%s\"", parent,
						  purpose, name);
}

#endif
