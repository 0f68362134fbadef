/*
 * The encoded names of a node's children, kept by the listener.
 *
 * Nothing needs to announce a change. A request reads the node's row anyway, and a list is used
 * only if that row has the revisions and the version that it was made from.
 */
#ifndef COORD_MEMO_H
#define COORD_MEMO_H

#include "lib/stringinfo.h"
#include "tree/tree.h"

/* Appends the list if it is known. */
extern bool memo_recall(const TreeNode *node, StringInfo out);

/* Keeps what out holds from that offset on. */
extern void memo_keep(const TreeNode *node, const StringInfoData *out, int start);

#endif
