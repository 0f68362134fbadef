/* The requests that read the tree, as the listener serves them from the feed's snapshot. */
#ifndef COORD_READS_H
#define COORD_READS_H

#include "zookeeper/connection.h"

extern bool reads_include(int32 opcode);

/* Appends the reply's body to out. A watch is armed last, so after an error it can run again. */
extern Status reads_run(Connection *connection, const Request *request, StringInfo out);

#endif
