/*
 * The stored form of the change log's records.
 *
 * Each is a header, an ACL, a text with its zero byte and data, padded to four bytes so that the
 * next ACL can be read in place. Numbers are in the machine's order, like the rest of a table.
 */
#include "postgres.h"

#include "compat.h"
#include "log/record.h"

#define HAS_DATA 1
#define DATA_OMITTED 2

typedef struct Header
{
	int64  number;
	int32  version;
	uint32 acl_size;
	uint32 data_length;
	uint16 text_size;
	uint8  kind;
	uint8  flags;
} Header;

static size_t
size_of(const Header *header)
{
	return INTALIGN(sizeof(Header) + header->acl_size + header->text_size + header->data_length);
}

void
record_encode(StringInfo buffer, const Record *record)
{
	const char *text = record->text ? record->text : "";
	Header		header = {record->number,
						  record->version,
					  record->acl ? VARSIZE_ANY(record->acl) : 0,
						  record->data_length,
						  strlen(text) + 1,
						  record->kind,
						  (record->data ? HAS_DATA : 0) | (record->data_omitted ? DATA_OMITTED : 0)};

	Assert(strlen(text) < PG_UINT16_MAX);
	appendBinaryStringInfo(buffer, (const char *) &header, sizeof(header));
	if (record->acl != NULL)
		appendBinaryStringInfo(buffer, (const char *) record->acl, (int) header.acl_size);
	appendBinaryStringInfo(buffer, text, header.text_size);
	if (record->data != NULL)
		appendBinaryStringInfo(buffer, record->data, (int) header.data_length);
	appendBinaryStringInfo(buffer, "\0\0\0", (int) INTALIGN(buffer->len) - buffer->len);
}

bool
changelog_next_record(Records *records, Record *record)
{
	size_t		left = records->end - records->next;
	Header		header = {0};
	const char *acl;
	const char *text;

	if (left == 0)
		return false;
	memcpy(&header, records->next, Min(left, sizeof(header)));
	if (size_of(&header) > left || header.kind > RECORD_UNLOGGED)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("the change log is damaged"));

	acl = records->next + sizeof(header);
	text = acl + header.acl_size;
	*record = (Record){.kind = header.kind,
					   .number = header.number,
					   .version = header.version,
					   .text = text,
					   .acl = header.acl_size ? (const struct varlena *) acl : NULL,
					   .data = header.flags & HAS_DATA ? text + header.text_size : NULL,
					   .data_length = header.data_length,
					   .data_omitted = (header.flags & DATA_OMITTED) != 0};
	records->next += size_of(&header);
	return true;
}

const char *
changelog_event_name(RecordKind kind)
{
	static const char *const names[] = {"created", "changed", "deleted", "children"};

	return names[kind];
}
