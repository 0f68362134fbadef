#include "postgres.h"

#include "common/hashfn.h"
#include "utils/memutils.h"
#include "zookeeper/memo.h"

#define SLOTS 16384
#define MAX_BYTES ((size_t) 32 * 1024 * 1024)
#define MAX_PART_BYTES (MAX_BYTES / 4)

/* The changes of one multi share a revision, but no snapshot shows only some of them. */
typedef struct Stamp
{
	int64	 created_rev;
	int64	 changed_rev;
	int32	 version;
	MemoKind kind;
} Stamp;

typedef struct Memo
{
	Stamp stamp;
	int	  length;
	char  bytes[FLEXIBLE_ARRAY_MEMBER]; /* the part, and then the path */
} Memo;

static Memo	 *memos[SLOTS];
static size_t total_bytes;

static Stamp
stamp_of(const TreeNode *node, MemoKind kind)
{
	if (kind == MEMO_DATA)
		return (Stamp){node->created_rev, node->modified_rev, node->version, kind};
	return (Stamp){node->created_rev, node->children_rev, node->children_version, kind};
}

static Memo **
slot_of(const TreeNode *node, MemoKind kind)
{
	uint32 hash = hash_bytes((const unsigned char *) node->path, (int) strlen(node->path));

	return &memos[(hash + kind) % SLOTS];
}

bool
memo_recall(const TreeNode *node, MemoKind kind, StringInfo out)
{
	const Memo *memo = *slot_of(node, kind);
	Stamp		stamp = stamp_of(node, kind);

	if (memo == NULL || memcmp(&memo->stamp, &stamp, sizeof(stamp)) != 0 ||
		strcmp(memo->bytes + memo->length, node->path) != 0)
		return false;
	appendBinaryStringInfo(out, memo->bytes, memo->length);
	return true;
}

static void
empty(Memo **slot)
{
	if (*slot == NULL)
		return;
	total_bytes -= GetMemoryChunkSpace(*slot);
	pfree(*slot);
	*slot = NULL;
}

void
memo_keep(const TreeNode *node, MemoKind kind, const StringInfoData *out, int start)
{
	static int victim = 0;

	Memo **slot = slot_of(node, kind);
	int	   length = out->len - start;
	size_t path_size = strlen(node->path) + 1;

	if (length > MAX_PART_BYTES)
		return;
	empty(slot);
	for (; total_bytes + length > MAX_BYTES; victim = (victim + 1) % SLOTS)
		empty(&memos[victim]);

	*slot = MemoryContextAlloc(TopMemoryContext, offsetof(Memo, bytes) + length + path_size);
	(*slot)->stamp = stamp_of(node, kind);
	(*slot)->length = length;
	memcpy((*slot)->bytes, out->data + start, length);
	memcpy((*slot)->bytes + length, node->path, path_size);
	total_bytes += GetMemoryChunkSpace(*slot);
}
