/*
 * A bytea that may be large and often replaced, as three columns of its owner's row.
 *
 * All but its end is kept in table "chunk", one chunk to a page. TOAST would take four times the
 * rows, and give their room back only at a vacuum: here the next value moves into the pages of an
 * earlier one. The end is an ordinary column, which TOAST takes if it is longer than half a page.
 *
 * Invariants:
 * - Chunks never change, and an id is never used again. So, as with TOAST, a Blob can be read for
 *	 as long as the snapshot that was active when its row was read.
 * - Chunks belong to one row. Whoever replaces or deletes them holds that row, and writes it.
 */
#ifndef COORD_BLOB_H
#define COORD_BLOB_H

#include "lib/stringinfo.h"

/* One that is not stored yet may have all its bytes in the tail. All zero is NULL. */
typedef struct Blob
{
	int64  id; /* 0 without chunks */
	int32  chunks;
	bytea *tail; /* as stored */
} Blob;

/* Gives it other bytes, or NULL, and deletes its old chunks. Then write the owner's row. */
extern void blob_replace(Blob *blob, bytea *bytes);

/* For the deletion of the owner's row. */
extern void blob_delete(const Blob *blob);

static inline bool
blob_is_null(const Blob *blob)
{
	return blob->tail == NULL;
}

/* Whether reading it takes more than its owner's row. */
extern bool blob_is_out_of_line(const Blob *blob);

/* Without fetching it; 0 for NULL. */
extern size_t blob_length(const Blob *blob);

/* VARDATA_ANY and VARSIZE_ANY_EXHDR apply. NULL stays NULL. */
extern bytea *blob_bytes(const Blob *blob);
extern void	  blob_append_to(StringInfo out, const Blob *blob);

/* Fetches it only if the lengths agree. NULL equals only NULL. */
extern bool blob_equals(const Blob *blob, const bytea *given);

#endif
