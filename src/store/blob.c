#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "base/counter.h"
#include "compat.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "store/blob.h"
#include "store/internal.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

/*
 * Part of the stored format. It fills a page so far that PostgreSQL will prune it, and leaves room
 * for the dead line pointers of about 80 earlier tenants, which only a vacuum removes.
 */
#define CHUNK_BYTES 7800

/* Pages that find no room here are left to the next vacuum. */
#define MAX_VACATED 4096

typedef struct Chunk
{
	RowId  row;
	int64  blob;
	int32  number; /* from 1 */
	bytea *bytes;
} Chunk;

typedef struct Vacated
{
	FullTransactionId by;
	BlockNumber		  page;
} Vacated;

static const size_t chunk_columns[] = {offsetof(Chunk, blob), offsetof(Chunk, number),
									   offsetof(Chunk, bytes)};

static const StoreTable chunk_table = STORE_TABLE("chunk", chunk_columns);

/* The pages of the chunks that this process has deleted: a ring, oldest first. Only a hint. */
static Vacated vacated[MAX_VACATED];
static int	   first_vacated;
static int	   vacated_count;

/* Has the next insert try the oldest vacated page, if nobody can still need its last tenant. */
static void
aim_at_vacated_page(void)
{
	Table  *table = table_begin(&chunk_table, RowExclusiveLock);
	Vacated oldest = vacated[first_vacated];

	if (vacated_count > 0 && GlobalVisCheckRemovableFullXid(table->heap, oldest.by))
	{
		first_vacated = (first_vacated + 1) % MAX_VACATED;
		vacated_count--;
		if (table_has_page(table, oldest.page))
		{
			Buffer page = ReadBuffer(table->heap, oldest.page);

			heap_page_prune_opt(table->heap, page);
			ReleaseBuffer(page);
			RelationSetTargetBlock(table->heap, oldest.page);
		}
	}
	table_end(table);
}

static void
copy_part(bytea *part, const char *start, size_t length)
{
	SET_VARSIZE(part, VARHDRSZ + length);
	memcpy(VARDATA(part), start, length);
}

void
blob_replace(Blob *blob, bytea *bytes)
{
	size_t		length = store_bytes_length(bytes);
	const char *next;
	Chunk		chunk;

	blob_delete(blob);
	*blob = (Blob){.chunks = (int32) (length / CHUNK_BYTES), .tail = bytes};
	if (blob->chunks == 0)
		return;

	bytes = store_bytes(bytes);
	next = VARDATA_ANY(bytes);
	chunk = (Chunk){.blob = counter_next(), .bytes = palloc(VARHDRSZ + CHUNK_BYTES)};
	for (chunk.number = 1; chunk.number <= blob->chunks; chunk.number++, next += CHUNK_BYTES)
	{
		CHECK_FOR_INTERRUPTS();
		copy_part(chunk.bytes, next, CHUNK_BYTES);
		aim_at_vacated_page();
		store_insert(&chunk_table, &chunk);
	}
	blob->id = chunk.blob;
	blob->tail = chunk.bytes;
	copy_part(blob->tail, next, length % CHUNK_BYTES);
}

/* Visits the chunks in order and in place, even deleted ones, and returns how many there are. */
static int
visit_chunks(const Blob *blob, void (*visit)(TupleTableSlot *chunk, void *argument), void *argument)
{
	SnapshotData unremoved;
	StoreScan	*scan;
	int			 count = 0;

	if (blob->chunks == 0)
		return 0;
	unremoved = (SnapshotData){.snapshot_type = SNAPSHOT_NON_VACUUMABLE};
	scan = store_scan(&chunk_table, NULL, &(Chunk){.blob = blob->id}, 1, &unremoved);
	unremoved.vistest = GlobalVisTestFor(scan->table->heap);
	for (; scan_advance(scan); count++)
		visit(scan->slot, argument);
	store_scan_end(scan);
	return count;
}

static void
delete_chunk(TupleTableSlot *chunk, void *unused)
{
	write_deletion(&chunk_table, &chunk->tts_tid);
	if (vacated_count < MAX_VACATED)
		vacated[(first_vacated + vacated_count++) % MAX_VACATED] =
			(Vacated){GetTopFullTransactionId(), ItemPointerGetBlockNumber(&chunk->tts_tid)};
}

void
blob_delete(const Blob *blob)
{
	if (blob->chunks == 0)
		return;

	/* REINDEX locks the table against writers and then the index, which the scan would hold. */
	table_end(table_begin(&chunk_table, RowExclusiveLock));
	visit_chunks(blob, delete_chunk, NULL);
}

bool
blob_is_out_of_line(const Blob *blob)
{
	return blob->chunks > 0 || (!blob_is_null(blob) && VARATT_IS_EXTERNAL(blob->tail));
}

size_t
blob_length(const Blob *blob)
{
	return (size_t) blob->chunks * CHUNK_BYTES + store_bytes_length(blob->tail);
}

static void
append_bytes(StringInfo out, const bytea *stored)
{
	const bytea *bytes = store_bytes(stored);

	appendBinaryStringInfo(out, VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes));
}

static void
append_chunk(TupleTableSlot *chunk, void *out)
{
	bool isnull;

	append_bytes(out,
				 (bytea *) DatumGetPointer(slot_getattr(chunk, chunk_table.ncolumns, &isnull)));
}

void
blob_append_to(StringInfo out, const Blob *blob)
{
	enlargeStringInfo(out, (int) blob_length(blob));
	if (visit_chunks(blob, append_chunk, out) != blob->chunks)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("coord_store.chunk lacks a part of blob %lld", (long long) blob->id),
				errhint("Set or delete the node that has it in coord_store.node."));
	if (!blob_is_null(blob))
		append_bytes(out, blob->tail);
}

bytea *
blob_bytes(const Blob *blob)
{
	StringInfoData whole;

	if (blob->chunks == 0)
		return store_bytes(blob->tail);
	initStringInfo(&whole);
	appendStringInfoSpaces(&whole, VARHDRSZ);
	blob_append_to(&whole, blob);
	SET_VARSIZE(whole.data, whole.len);
	return (bytea *) whole.data;
}

bool
blob_equals(const Blob *blob, const bytea *given)
{
	size_t		 length = blob_length(blob);
	const bytea *bytes;

	if (blob_is_null(blob) || given == NULL)
		return blob_is_null(blob) && given == NULL;
	if (length != VARSIZE_ANY_EXHDR(given))
		return false;
	bytes = blob_bytes(blob);
	return memcmp(VARDATA_ANY(bytes), VARDATA_ANY(given), length) == 0;
}
