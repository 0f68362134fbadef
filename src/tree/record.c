/* A node's changes, as the change log records them. */
#include "postgres.h"

#include "base/tally.h"
#include "compat.h"
#include "log/changelog.h"
#include "tree/internal.h"

/* A larger value is left out of the log. */
#define LOGGED_MAX_BYTES 4096

Record
tree_record(RecordKind kind, const TreeNode *node, size_t max_data_length)
{
	Record record = {.kind = kind,
					 .number = node->modified_rev,
					 .version = kind == RECORD_CHILDREN ? node->children_version : node->version,
					 .text = node->path,
					 .acl = node->acl};

	if ((kind != RECORD_CREATED && kind != RECORD_CHANGED) || blob_is_null(&node->data))
		return record;
	record.data_omitted = blob_length(&node->data) > max_data_length;
	if (!record.data_omitted)
	{
		const bytea *data = blob_bytes(&node->data);

		record.data = VARDATA_ANY(data);
		record.data_length = VARSIZE_ANY_EXHDR(data);
	}
	return record;
}

void
node_log_change(RecordKind kind, const TreeNode *node, int64 revision)
{
	Record record = tree_record(kind, node, LOGGED_MAX_BYTES);

	record.number = revision;
	if (kind != RECORD_CHILDREN)
		tally_add(TALLY_WRITES, 1);
	changelog_append(&record);
}
