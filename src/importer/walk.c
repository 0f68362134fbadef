/*
 * Reading a tree with many requests in flight.
 *
 * The walk goes on with the newest list of children, so that few lists wait at a time. Replies come
 * in the order of their requests: a node's data, then its ACL.
 */
#include "postgres_fe.h"

#include "importer.h"

/* The children of one node that are still to be asked for. */
typedef struct Listing
{
	struct Listing *older;
	int				count;
	int				next;
	char		   *paths[FLEXIBLE_ARRAY_MEMBER];
} Listing;

typedef struct Fetch
{
	SourceNode node;
	bool	   skipped;
} Fetch;

static void (*visit_node)(const SourceNode *node);
static Listing *newest;
static int		in_flight;
static Walked	walked;

static void fetch(char *path);

/* For the last reply about a node. */
static void
go_on(Fetch *done)
{
	pg_free(done->node.path);
	pg_free(done);
	in_flight--;

	while (newest != NULL && in_flight < IN_FLIGHT_MAX)
	{
		Listing *listing = newest;

		if (listing->next < listing->count)
			fetch(listing->paths[listing->next++]);
		else
		{
			newest = listing->older;
			pg_free(listing);
		}
	}
	if (in_flight == 0)
		source_end_pass();
}

/* A node can go while we read. If that matters, the second pass finds its parent changed. */
static bool
has_gone(int result, const char *path)
{
	if (result == ZNONODE && strcmp(path, options.top) != 0)
		return true;
	source_require(result, path);
	return false;
}

static int
compare_paths(const void *a, const void *b)
{
	return strcmp(*(char *const *) a, *(char *const *) b);
}

static void
push_listing(const char *parent, const struct String_vector *names)
{
	Listing *listing = pg_malloc0(offsetof(Listing, paths) + names->count * sizeof(char *));
	bool	 at_root = strcmp(parent, "/") == 0;

	/* ZooKeeper's own /zookeeper holds the ensemble's addresses and quotas. */
	for (int i = 0; i < names->count; i++)
		if (!at_root || strcmp(names->data[i], "zookeeper") != 0)
		{
			size_t size = strlen(parent) + strlen(names->data[i]) + 2;
			char  *path = pg_malloc(size);

			snprintf(path, size, "%s/%s", at_root ? "" : parent, names->data[i]);
			listing->paths[listing->count++] = path;
		}

	/* In this order the rows' index entries lie side by side. */
	qsort(listing->paths, listing->count, sizeof(char *), compare_paths);
	listing->older = newest;
	newest = listing;
}

static void
on_children(int result, const struct String_vector *names, const void *argument)
{
	Fetch *fetched = (Fetch *) argument;

	if (!has_gone(result, fetched->node.path))
		push_listing(fetched->node.path, names);
	go_on(fetched);
}

static void
complete(Fetch *fetched)
{
	const SourceNode *node = &fetched->node;

	if (!fetched->skipped)
	{
		visit_node(node);
		walked.bytes += node->data_length;
		source_progress = ++walked.nodes;
	}
	pg_free(node->data);
	if (!fetched->skipped && node->stat.numChildren > 0)
		source_require(zoo_aget_children(source, node->path, 0, on_children, fetched), node->path);
	else
		go_on(fetched);
}

/* ZooKeeper shows "user:x" to those who lack the permission to administer the node. */
static void
require_whole_digests(const char *path, const struct ACL_vector *acl)
{
	for (int i = 0; i < acl->count; i++)
	{
		const char *hash = strrchr(acl->data[i].id.id, ':');

		if (strcmp(acl->data[i].id.scheme, "digest") == 0 && hash && strcmp(hash, ":x") == 0)
		{
			pg_log_error("ZooKeeper hides the digests in the ACL of node \"%s\"", path);
			pg_log_error_hint("Use --credentials, with its administrator or with the super user.");
			exit(EXIT_FAILURE);
		}
	}
}

static void
on_acl(int result, struct ACL_vector *acl, struct Stat *stat, const void *argument)
{
	Fetch *fetched = (Fetch *) argument;

	fetched->skipped = fetched->skipped || has_gone(result, fetched->node.path);
	if (!fetched->skipped)
		require_whole_digests(fetched->node.path, acl);
	fetched->node.acl = acl;
	complete(fetched);
}

static void
on_data(int result, const char *data, int length, const struct Stat *stat, const void *argument)
{
	Fetch	   *fetched = (Fetch *) argument;
	SourceNode *node = &fetched->node;

	if (has_gone(result, node->path))
		fetched->skipped = true;
	else if (stat->ephemeralOwner != 0)
	{
		fetched->skipped = true;
		walked.ephemeral++;
	}
	else
	{
		node->stat = *stat;
		node->data_length = Max(length, 0);
		if (length >= 0)
			node->data = pg_malloc(length);
		if (length > 0)
			memcpy(node->data, data, length);
	}
	if (!options.acls)
		complete(fetched);
}

static void
fetch(char *path)
{
	Fetch *fetched = pg_malloc0(sizeof(Fetch));

	fetched->node.path = path;
	in_flight++;
	source_require(zoo_aget(source, path, 0, on_data, fetched), path);
	if (options.acls)
		source_require(zoo_aget_acl(source, path, on_acl, fetched), path);
}

static void
start(void)
{
	fetch(pg_strdup(options.top));
}

Walked
walk_source(void (*visit)(const SourceNode *node))
{
	visit_node = visit;
	source_run_pass("read", start);
	return walked;
}
