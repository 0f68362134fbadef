/* The requests that write, as the writer runs them in a batch's transaction. */
#ifndef COORD_WRITES_H
#define COORD_WRITES_H

#include "base/caller.h"
#include "lib/stringinfo.h"
#include "zookeeper/decode.h"

extern bool writes_include(int32 opcode);

/* Whether it runs in a subtransaction. */
extern bool writes_need_savepoint(const Request *request);

/* Appends the reply's body to out. Unless it returns ZK_OK it has changed nothing. */
extern Status writes_run(Caller *caller, int64 session, const Request *request, bool retried,
						 StringInfo out);

#endif
