/* The rules of paths. Nothing here allocates or needs a database. */
#ifndef COORD_PATH_H
#define COORD_PATH_H

#include <stdbool.h>
#include <stddef.h>

#define PATH_MAX_BYTES 2048

/* What is wrong with a path in UTF-8, as a sentence; NULL if nothing is. Length is not judged. */
extern const char *path_problem(const char *path, size_t length);

/* The same for a path that a sequential suffix will complete. */
extern const char *path_prefix_problem(const char *prefix, size_t length);

/* The rest take valid paths, in any server encoding. */

extern bool path_is_root(const char *path);

/* The number of names: 0 for the root. */
extern int path_depth(const char *path);

/* The last name: empty for the root. */
extern const char *path_name(const char *path);

/* The length of the parent of the path's first "length" bytes; 0 if those are the root. */
extern size_t path_parent_length(const char *path, size_t length);

/* Whether path is top or lies below it. */
extern bool path_within(const char *path, const char *top);

/* The order in which nodes are locked: by depth, then by bytes. */
extern int path_compare(const char *a, const char *b);

#endif
