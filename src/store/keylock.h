/*
 * Heavyweight locks on names rather than rows.
 *
 * They queue fairly, write no WAL and last until the transaction ends. They live in PostgreSQL's
 * lock table, so a transaction can hold hundreds of them but not millions. pg_locks shows them as
 * advisory locks; no advisory lock function can take one.
 */
#ifndef COORD_KEYLOCK_H
#define COORD_KEYLOCK_H

#include "base/caller.h"
#include "base/result.h"
#include "storage/lock.h"

typedef enum KeyKind
{
	KEY_ATTACH,
	KEY_REPORT,
	KEY_ROOT,
	KEY_FENCE,
	KEY_TOPIC,
	KEY_GROUP,
	KEY_GROUP_NAME,
	KEY_MEMBER,
	KEY_OFFSETS
} KeyKind;

/* Names are hashed to 64 bits. */
extern LOCKTAG keylock_tag(KeyKind kind, const void *name, size_t length);

/* Fails with RESULT_WOULD_BLOCK. */
extern CoordResult keylock_acquire(Caller *caller, LOCKTAG tag, LOCKMODE mode);

/* The same for a forced revocation: holders are evicted after coord.expiry_grace. */
extern CoordResult keylock_seize(Caller *caller, LOCKTAG tag, LOCKMODE mode);

/* Gives up one acquisition early. */
extern void keylock_release(LOCKTAG tag, LOCKMODE mode);

#endif
