/* Between a table's columns and the fields of a row struct. */
#include "postgres.h"

#include "access/detoast.h"
#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "compat.h"
#include "store/internal.h"
#include "utils/builtins.h"
#include "utils/datum.h"

Datum
row_column(const StoreTable *table, TupleDesc shape, const void *row, int column, bool *isnull)
{
	Form_pg_attribute attribute = TupleDescAttr(shape, column);
	const void		 *field = (const char *) row + table->offsets[column];
	const void		 *pointer;

	if (attribute->attbyval)
	{
		Datum value = fetch_att(field, true, attribute->attlen);

		*isnull = value == 0 && !attribute->attnotnull;
		return value;
	}

	pointer = *(const void *const *) field;
	*isnull = pointer == NULL;
	if (pointer != NULL && attribute->atttypid == TEXTOID)
		return CStringGetTextDatum(pointer);
	return PointerGetDatum(pointer);
}

void
row_to_slot(const StoreTable *table, const void *row, TupleTableSlot *slot)
{
	for (int i = 0; i < table->ncolumns; i++)
		slot->tts_values[i] =
			row_column(table, slot->tts_tupleDescriptor, row, i, &slot->tts_isnull[i]);
	ExecStoreVirtualTuple(slot);
}

static void *
copy_varlena(Oid type, Datum value)
{
	if (type == TEXTOID)
		return TextDatumGetCString(value);

	/* A toasted value stays where it is: an update of other columns then does not copy it. */
	if (type == BYTEAOID)
		return DatumGetPointer(datumCopy(value, false, -1));
	return PG_DETOAST_DATUM_COPY(value);
}

void
row_from_slot(const StoreTable *table, TupleTableSlot *slot, void *row)
{
	slot_getallattrs(slot);
	*(RowId *) row = slot->tts_tid;
	for (int i = 0; i < table->ncolumns; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(slot->tts_tupleDescriptor, i);
		void			 *field = (char *) row + table->offsets[i];
		Datum			  value = slot->tts_values[i];

		if (attribute->attbyval)
			store_att_byval(field, slot->tts_isnull[i] ? 0 : value, attribute->attlen);
		else
			*(void **) field =
				slot->tts_isnull[i] ? NULL : copy_varlena(attribute->atttypid, value);
	}
}

bytea *
store_bytes(const bytea *stored)
{
	return stored ? DatumGetByteaPP(PointerGetDatum(stored)) : NULL;
}

size_t
store_bytes_length(const bytea *stored)
{
	return stored ? toast_raw_datum_size(PointerGetDatum(stored)) - VARHDRSZ : 0;
}
