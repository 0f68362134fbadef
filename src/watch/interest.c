/*
 * The database's slot has a bitmap of hashed paths for each Filter. A plain watch is in two, since
 * very many of them fill the first but are usually children of a few parents.
 */
#include "postgres.h"

#include "base/database.h"
#include "common/hashfn.h"
#include "session/deadline.h"
#include "tree/path.h"
#include "watch/follow.h"
#include "watch/interest.h"

/* Beside so large a transaction, waking the worker is cheap. */
#define MAX_BYTES_EXAMINED 32768

/* Only so many bytes of each ancestor are hashed, or a deep path would take quadratic time. */
#define ANCESTOR_TAIL 64

typedef enum Filter
{
	FILTER_NODE,
	FILTER_PARENT,
	FILTER_SUBTREE,
	FILTER_COUNT
} Filter;

#define BITS_PER_FILTER (INTEREST_BYTES * BITS_PER_BYTE / FILTER_COUNT)

/* The worker's own: how many watches need each bit. */
static int32 watches_of_bit[INTEREST_BYTES * BITS_PER_BYTE];

static uint32
bit_of(Filter filter, const char *path, size_t length)
{
	size_t skipped =
		filter == FILTER_SUBTREE && length > ANCESTOR_TAIL ? length - ANCESTOR_TAIL : 0;
	uint32 hash = hash_bytes((const unsigned char *) path + skipped, (int) (length - skipped));

	return filter * BITS_PER_FILTER + (hash + skipped) % BITS_PER_FILTER;
}

static void
count_bit(uint32 bit, int change)
{
	uint8 *byte = &my_database->interest[bit / BITS_PER_BYTE];
	uint8  mask = 1 << bit % BITS_PER_BYTE;

	watches_of_bit[bit] += change;
	*byte = watches_of_bit[bit] > 0 ? *byte | mask : *byte & ~mask;
}

void
interest_count_watch(const char *path, bool recursive, int change)
{
	size_t length = strlen(path);

	count_bit(bit_of(recursive ? FILTER_SUBTREE : FILTER_NODE, path, length), change);
	if (!recursive)
		count_bit(bit_of(FILTER_PARENT, path, path_parent_length(path, length)), change);
}

void
interest_forget_watches(void)
{
	memset(watches_of_bit, 0, sizeof(watches_of_bit));
	memset(my_database->interest, 0, sizeof(my_database->interest));
}

static bool
is_set(Filter filter, const char *path, size_t length)
{
	uint32 bit = bit_of(filter, path, length);

	return (my_database->interest[bit / BITS_PER_BYTE] >> bit % BITS_PER_BYTE & 1) != 0;
}

static bool
may_be_watched(const Record *change)
{
	const char *path = change->text;
	size_t		length = strlen(path);

	if (is_set(FILTER_NODE, path, length) &&
		is_set(FILTER_PARENT, path, path_parent_length(path, length)))
		return true;
	for (; change->kind != RECORD_CHILDREN && length > 0; length = path_parent_length(path, length))
		if (is_set(FILTER_SUBTREE, path, length))
			return true;
	return false;
}

static bool
is_awaited(const Record *record)
{
	Deadline session;

	if (record_is_change(record))
		return may_be_watched(record) || follow_has_readers(record);
	if (record->kind == RECORD_NOTICE)
		return deadline_read(record->number, &session) && session.listened;
	if (record->kind == RECORD_SESSION_ENDED)
		return record->data != NULL;
	return record->kind == RECORD_WATCH_ADDED;
}

bool
interest_in(Records records)
{
	Record record;

	if (records.end - records.next > MAX_BYTES_EXAMINED)
		return true;
	while (changelog_next_record(&records, &record))
		if (is_awaited(&record))
			return true;
	return false;
}
