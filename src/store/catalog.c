/*
 * Finds our tables and indexes.
 *
 * They are looked up by name each time, in the system caches. That is cheap, and stays right
 * through DROP EXTENSION and REINDEX CONCURRENTLY.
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
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#define STORE_SCHEMA "coord_store"

/* The latest schema that was found to be the extension's. */
static Oid verified_schema = InvalidOid;
static Oid verified_extension = InvalidOid;

/* The schema's OID. */
Oid
store_installation(void)
{
	Oid schema = get_namespace_oid(STORE_SCHEMA, true);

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

static void
raise_missing(const char *name)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("relation \"%s.%s\" does not exist", STORE_SCHEMA, name),
			errhint("Check that the extension pg_coord is installed in this database."));
}

Relation
catalog_open_table(const StoreTable *table, LOCKMODE mode)
{
	Relation heap = try_table_open(get_relname_relid(table->name, store_installation()), mode);

	if (heap == NULL)
		raise_missing(table->name);
	if (RelationGetNumberOfAttributes(heap) != table->ncolumns)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("table \"%s.%s\" does not have the columns that this pg_coord library expects",
				   STORE_SCHEMA, table->name),
			errhint("Run ALTER EXTENSION pg_coord UPDATE."));
	return heap;
}

Relation
catalog_open_index(Relation table, const char *name)
{
	Oid index = get_relname_relid(name, RelationGetNamespace(table));

	if (!OidIsValid(index))
		raise_missing(name);
	return index_open(index, AccessShareLock);
}
