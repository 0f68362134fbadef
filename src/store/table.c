/* Opening a table, and keeping what every use of it needs from the catalogs. */
#include "postgres.h"

#include "access/table.h"
#include "base/xact.h"
#include "catalog/pg_am.h"
#include "common/hashfn.h"
#include "compat.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "store/internal.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/rel.h"

static void
forget_description(Datum argument, Oid changed)
{
	ListCell *cell;

	foreach (cell, *(List **) DatumGetPointer(argument))
	{
		Table *table = lfirst(cell);

		if (changed == table->oid || !OidIsValid(changed))
			table->described = false;
	}
}

static Table *
new_table(const StoreTable *layout)
{
	static List *tables = NIL;

	MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);
	Table		 *table = palloc0(sizeof(Table));

	if (tables == NIL)
		CacheRegisterRelcacheCallback(forget_description, PointerGetDatum(&tables));
	table->layout = layout;
	table->indexes = palloc(0);
	tables = lappend(tables, table);
	MemoryContextSwitchTo(outer);
	return table;
}

static TableIndex
describe_index(Relation index)
{
	List	  *predicate = RelationGetIndexPredicate(index);
	TableIndex described = {RelationGetRelid(index)};

	described.plain =
		index->rd_rel->relam == BTREE_AM_OID && RelationGetIndexExpressions(index) == NIL;
	if (described.plain && predicate != NIL)
	{
		const NullTest *test = linitial(predicate);
		AttrNumber		first = index->rd_index->indkey.values[0];

		described.plain = list_length(predicate) == 1 && IsA(test, NullTest) &&
						  test->nulltesttype == IS_NOT_NULL && IsA(test->arg, Var) &&
						  ((const Var *) test->arg)->varattno == first;
		described.unless_null = described.plain ? first : InvalidAttrNumber;
	}
	return described;
}

static void
raise_mismatch(const Table *table)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("table \"coord_store.%s\" does not have the columns that this pg_coord library "
				   "expects",
				   table->layout->name),
			errhint("Run ALTER EXTENSION pg_coord UPDATE."));
}

static void
describe_key(Table *table)
{
	Relation index = index_open(catalog_relation(table->layout->primary_key), AccessShareLock);

	if (IndexRelationGetNumberOfKeyAttributes(index) > MAX_KEY_COLUMNS)
		raise_mismatch(table);
	table->nkeys = IndexRelationGetNumberOfKeyAttributes(index);
	for (int i = 0; i < table->nkeys; i++)
		table->keys[i] = index->rd_index->indkey.values[i] - 1;
	index_close(index, NoLock);
}

static void
describe(Table *table)
{
	List *indexes = RelationGetIndexList(table->heap);

	if (RelationGetNumberOfAttributes(table->heap) != table->layout->ncolumns)
		raise_mismatch(table);
	if (table->heap->rd_rel->relam != HEAP_TABLE_AM_OID)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("table \"coord_store.%s\" must use the access method heap",
					   table->layout->name));
	table->seed = hash_combine64(MyDatabaseId, compat_relation_file(table->heap));
	table->blocks = 0;
	describe_key(table);

	table->indexes = repalloc(table->indexes, list_length(indexes) * sizeof(TableIndex));
	for (table->nindexes = 0; table->nindexes < list_length(indexes); table->nindexes++)
	{
		Relation index = index_open(list_nth_oid(indexes, table->nindexes), AccessShareLock);

		table->indexes[table->nindexes] = describe_index(index);
		index_close(index, NoLock);
	}
}

/* A change that is heard of while the table is being described has it described again. */
static void
describe_until_current(Table *table)
{
	PG_TRY();
	{
		while (!table->described)
		{
			table->described = true;
			describe(table);
		}
	}
	PG_CATCH();
	{
		table->described = false;
		PG_RE_THROW();
	}
	PG_END_TRY();
}

Table *
table_begin(const StoreTable *layout, LOCKMODE mode)
{
	Table *table = *layout->known;

	if (table == NULL)
		table = *layout->known = new_table(layout);
	if (table->epoch != xact_epoch() || !table->described)
	{
		table->epoch = xact_epoch();
		table->locked = NoLock;
		table->blocks = 0;
	}

	/* Of the two modes that we use, the higher keeps out all that the lower does. */
	if (table->locked >= mode)
		table->heap = RelationIdGetRelation(table->oid);
	else
	{
		table->heap = catalog_open_table(layout->name, mode);
		table->described &= table->oid == RelationGetRelid(table->heap);
		table->oid = RelationGetRelid(table->heap);
		if (!table->described)
			describe_until_current(table);
		table->locked = mode;
	}
	return table;
}

void
table_end(Table *table)
{
	table_close(table->heap, NoLock);
}

bool
table_has_page(Table *table, BlockNumber page)
{
	if (page >= table->blocks)
		table->blocks = RelationGetNumberOfBlocks(table->heap);
	return page < table->blocks;
}
