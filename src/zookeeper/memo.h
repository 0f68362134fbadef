/*
 * Parts of replies that are costly to make, kept by the listener: the names of a node's children,
 * and data that is stored out of line.
 *
 * Nothing needs to announce a change. A request reads the node's row anyway, and a part is used
 * only if that row has the revisions and the version that it was made from.
 */
#ifndef COORD_MEMO_H
#define COORD_MEMO_H

#include "lib/stringinfo.h"
#include "tree/tree.h"

typedef enum MemoKind
{
	MEMO_DATA,
	MEMO_CHILDREN
} MemoKind;

/* Appends the part if it is known. */
extern bool memo_recall(const TreeNode *node, MemoKind kind, StringInfo out);

/* Keeps what out holds from that offset on. */
extern void memo_keep(const TreeNode *node, MemoKind kind, const StringInfoData *out, int start);

#endif
