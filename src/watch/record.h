/* Making and encoding records, for the files of the change log. */
#ifndef COORD_RECORD_H
#define COORD_RECORD_H

#include "watch/changelog.h"

/* The record points into the node. Data past the length is omitted. */
extern Record record_of_node(RecordKind kind, const TreeNode *node, size_t max_data_length);

/* The buffer's length is a multiple of four, before and after. */
extern void record_encode(StringInfo buffer, const Record *record);

#endif
