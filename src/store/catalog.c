/*
 * Finds our tables and indexes.
 *
 * Their OIDs are remembered until any relation or schema changes, which keeps them right through
 * DROP EXTENSION and REINDEX CONCURRENTLY.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "commands/extension.h"
#include "storage/lmgr.h"
#include "store/internal.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#define STORE_SCHEMA "coord_store"

/* More than there are names. One that finds its place taken is merely looked up again. */
#define REMEMBERED_NAMES 61

typedef struct Remembered
{
	const char *name; /* a constant, so its address identifies it */
	uint64		generation;
	Oid			oid;
} Remembered;

static Remembered remembered[REMEMBERED_NAMES];
static uint64	  generation;

/* The latest schema that was found to be the extension's. */
static Oid verified_schema = InvalidOid;
static Oid verified_extension = InvalidOid;

static void
forget_names(Datum unused, int cache, uint32 hash)
{
	generation++;
}

static Oid
recall(const char *name, Oid (*look_up)(const char *name))
{
	Remembered *entry = &remembered[(uintptr_t) name % REMEMBERED_NAMES];

	if (generation == 0)
	{
		CacheRegisterSyscacheCallback(RELNAMENSP, forget_names, 0);
		CacheRegisterSyscacheCallback(NAMESPACENAME, forget_names, 0);
		generation++;
	}
	if (entry->name != name || entry->generation != generation)
	{
		/* The lookup itself may hear of a change, and its answer is then not kept. */
		uint64 before = generation;
		Oid	   oid = look_up(name);

		*entry = (Remembered){name, before, oid};
	}
	return entry->oid;
}

static Oid
look_up_schema(const char *name)
{
	return get_namespace_oid(name, true);
}

static Oid
look_up_relation(const char *name)
{
	return get_relname_relid(name, store_installation());
}

/* The schema's OID. */
Oid
store_installation(void)
{
	Oid schema = recall(STORE_SCHEMA, look_up_schema);

	/* Workers look in every database, and any user could make a schema of this name. */
	if (OidIsValid(schema) && schema != verified_schema)
	{
		Oid extension = get_extension_oid("pg_coord", true);

		if (!OidIsValid(extension) ||
			getExtensionOfObject(NamespaceRelationId, schema) != extension)
			return InvalidOid;
		verified_schema = schema;
		verified_extension = extension;
	}
	return schema;
}

Oid
store_hold_installation(void)
{
	Oid held = InvalidOid;
	Oid current;

	while (OidIsValid(current = store_installation()) && current != held)
	{
		LockDatabaseObject(ExtensionRelationId, verified_extension, 0, AccessShareLock);
		held = current;
	}
	return current;
}

bool
store_is_owner(const Caller *caller)
{
	HeapTuple schema;
	Oid		  owner;

	if (caller->privileged || !OidIsValid(caller->role))
		return caller->privileged;

	schema = SearchSysCache1(NAMESPACEOID, ObjectIdGetDatum(store_installation()));
	if (!HeapTupleIsValid(schema))
		return false;
	owner = ((Form_pg_namespace) GETSTRUCT(schema))->nspowner;
	ReleaseSysCache(schema);
	return has_privs_of_role(caller->role, owner);
}

Oid
catalog_relation(const char *name)
{
	Oid relation = recall(name, look_up_relation);

	if (!OidIsValid(relation))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation \"%s.%s\" does not exist", STORE_SCHEMA, name),
				errhint("Check that the extension pg_coord is installed in this database."));
	return relation;
}

Relation
catalog_open_table(const char *name, LOCKMODE mode)
{
	for (;;)
	{
		Relation heap = try_table_open(catalog_relation(name), mode);

		/* If it was dropped while we waited, we have now heard of that. */
		if (heap != NULL)
			return heap;
	}
}
