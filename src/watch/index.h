/* Finds the watches that a change concerns by looking up its path and ancestors, in one process. */
#ifndef COORD_WATCH_INDEX_H
#define COORD_WATCH_INDEX_H

#include "lib/ilist.h"
#include "log/record.h"

typedef struct WatchIndex WatchIndex;

/* Embedded in whatever represents a watch. */
typedef struct WatchLink
{
	dlist_node			node;
	struct WatchedPath *at;
	bool				recursive;
} WatchLink;

/* May remove the link that it is given, and no other. */
typedef void (*WatchVisitor)(WatchLink *link, const Record *change, void *argument);

/* The index lives and dies with the context. */
extern WatchIndex *watch_index_create(MemoryContext context);

extern void watch_index_add(WatchIndex *index, WatchLink *link, const char *path, bool recursive);
extern void watch_index_remove(WatchIndex *index, WatchLink *link);

extern const char *watch_link_path(const WatchLink *link);

/* The links at exactly that path, recursive or not, or NULL. */
extern dlist_head *watch_index_at(WatchIndex *index, const char *path, bool recursive);

/* Visits the watches on the change's path and the recursive ones above it, as watch_covers does. */
extern void watch_index_match(WatchIndex *index, const Record *change, WatchVisitor visit,
							  void *argument);

/* A recursive watch sees no RECORD_CHILDREN, since it sees the child's own change. */
extern bool watch_covers(const char *path, bool recursive, const Record *change);

/* Whether the record is a RECORD_UNLOGGED that stands for changes which the watch might cover. */
extern bool watch_misses(const char *path, bool recursive, const Record *record);

#endif
