/*
 * Service discovery. An instance is the ephemeral node /services/<service>/<address>, with the
 * address percent-encoded, holding {"address": ..., "meta": ...}.
 */
#ifndef COORD_SERVICE_H
#define COORD_SERVICE_H

#include "base/caller.h"
#include "base/result.h"
#include "utils/jsonb.h"

typedef struct Instance
{
	const char *address;
	Jsonb	   *meta;
	int64		session; /* 0 for one that was written by hand as a lasting node */
	const char *path;
} Instance;

typedef void (*InstanceVisitor)(const Instance *instance, void *argument);

/* These fail with RESULT_BAD_ARGUMENT. The caller must still check that the path is valid. */
extern CoordResult service_path(const char *service, char **path);
extern CoordResult service_instance_path(const char *service, const char *address, char **path);

/* Fails with RESULT_TAKEN. */
extern CoordResult service_register(Caller *caller, const Instance *instance);

/* Removes the instance only if it is the session's. */
extern CoordResult service_deregister(Caller *caller, const char *instance_path, int64 session,
									  bool *removed);

/* Visits the live instances whose meta contains the filter. Other children are passed over. */
extern CoordResult service_discover(const Caller *caller, const char *path, Jsonb *filter,
									InstanceVisitor visit, void *argument);

#endif
