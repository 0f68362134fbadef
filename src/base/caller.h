/* Who is calling the core, and on what terms. */
#ifndef COORD_CALLER_H
#define COORD_CALLER_H

#include "libpq/pqcomm.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

#define PATIENCE_NONE 0
#define PATIENCE_UNBOUNDED (-1)

typedef struct Caller
{
	Oid				role;		/* InvalidOid for a client that has none */
	bool			privileged; /* a worker: passes every check, as the extension's owner does */
	List		   *identities; /* that a client has proven, as C strings of the form scheme:id */
	const SockAddr *address;	/* for the ip scheme, or NULL */

	/*
	 * How long to queue for one lock before RESULT_WOULD_BLOCK. A short bound lets a process that
	 * serves many callers get its turn at a row that changes hands all the time. It never queues
	 * behind a transaction that it has already seen in its way for longer than that.
	 */
	int	  patience_ms;
	List *blockers; /* out: who caused RESULT_WOULD_BLOCK; freed when the transaction ends */

	Snapshot snapshot; /* what reads of the tree see; NULL for the latest committed state */
	int64	 revision; /* shared by all changes, once their nodes are locked; 0 draws one each */
} Caller;

#endif
