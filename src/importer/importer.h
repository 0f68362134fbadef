/*
 * pg_coord_import: copies a tree from a running ZooKeeper into pg_coord.
 *
 * The first pass walks the source and sends its nodes in batches. The second reads them back,
 * checks their bytes against what was sent, and their versions and times against what the source
 * has by then. A node that is the same in both passes was so between them, and so were the names of
 * its children: a copy that passes is the source as it stood at one moment.
 *
 * Invariants:
 * - Everything is one transaction, and any failure exits, which rolls it back.
 * - Memory holds the nodes in flight, two batches and the names still to visit; never the tree.
 * - A pass runs on the thread that ZooKeeper's library calls back on, while the main thread only
 *	 waits and shows progress. So nothing is locked, and a slow PostgreSQL holds up no ping.
 */
#ifndef COORD_IMPORTER_H
#define COORD_IMPORTER_H

#define THREADED
#include <stdatomic.h>
#include <zookeeper/zookeeper.h>

#include "common/logging.h"
#include "lib/stringinfo.h"
#include "libpq-fe.h"

/* Nodes asked for and not yet answered. */
#define IN_FLIGHT_MAX 256

/* Of the nodes that share a fault, how many get a line of their own. */
#define NODES_NAMED 10

typedef struct Options
{
	const char *servers;
	const char *top;  /* in ZooKeeper */
	const char *into; /* what it becomes */
	const char *dbname;
	const char *host;
	const char *port;
	const char *username;
	const char *credentials;
	bool		no_password;
	bool		acls;
	bool		offsets;
	bool		dry_run;
	bool		count_only;
	bool		allow_changes;
	bool		quiet;
} Options;

extern Options options;

typedef struct SourceNode
{
	char			  *path;
	char			  *data; /* NULL for none */
	int				   data_length;
	struct Stat		   stat;
	struct ACL_vector *acl; /* NULL without options.acls */
} SourceNode;

/* Tells one set of nodes from another, whatever their order. */
typedef struct Tally
{
	int64  nodes;
	uint64 sum;
} Tally;

/* source.c */

extern zhandle_t *source;

extern void source_connect(void);
extern void source_close(void);

/* Exits unless the result is ZOK. */
extern void source_require(int result, const char *path);

/*
 * Calls start on the library's thread, once the server has caught up with its leader, and shows
 * source_progress until that thread calls source_end_pass.
 */
extern void source_run_pass(const char *verb, void (*start)(void));
extern void source_end_pass(void);

extern _Atomic int64 source_progress;

/* walk.c */

typedef struct Walked
{
	int64 nodes;
	int64 bytes;
	int64 ephemeral;
} Walked;

/* Visits the lasting nodes of options.top, parents first. */
extern Walked walk_source(void (*visit)(const SourceNode *node));

/* target.c */

extern PGconn *target;

extern void target_begin(void);
extern void target_end(void);

/* Returns a result that is no error, and exits otherwise. */
extern PGresult *target_require(PGresult *result);

/* copy.c */

extern void	 copy_begin(void);
extern void	 copy_node(const SourceNode *node);
extern Tally copy_finish(void);

/* Counts the binary form of a coord_store.loaded_node. */
extern void tally_add(Tally *tally, const char *path, const char *record, int length);

/* A path within "from", as it is when "from" becomes "to". The caller frees it. */
extern char *path_moved(const char *path, const char *from, const char *to);

/* From milliseconds since 1970 to a timestamptz. */
extern int64 timestamp_of(int64 ms);

/* verify.c */

/* Returns how many nodes have changed in the source. Exits if the copy itself is wrong. */
extern int64 verify_copy(Tally sent);

/* offsets.c */
extern void offsets_import(void);

#endif
