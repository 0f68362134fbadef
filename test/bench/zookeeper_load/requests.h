/* What the loads ask for. They work on children of one parent, named as sequential nodes are. */
#ifndef LOAD_REQUESTS_H
#define LOAD_REQUESTS_H

#include "client.h"

typedef struct Workload
{
	const char *parent;
	long		nodes;
	long		first; /* the next node for the loads that take each once */
	long		bytes; /* of a value */
	long		batch; /* operations in a multi */
} Workload;

extern Workload workload;

/* Writes one request, or returns false if it has used up the nodes. */
typedef bool (*Load)(Client *client);

extern Load find_load(const char *name);
extern void request_get(Client *client, bool watch);
extern void request_set(Client *client);

#endif
