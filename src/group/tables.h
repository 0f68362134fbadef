/* The rows of topics and groups. group.h says what guards them. */
#ifndef COORD_GROUP_TABLES_H
#define COORD_GROUP_TABLES_H

#include "datatype/timestamp.h"
#include "store/store.h"
#include "tree/acl.h"
#include "utils/array.h"

/* These four outlast every session, and are dumped. */

typedef struct Topic
{
	RowId		row;
	int64		id;
	TimestampTz created_at;
	int32		partitions;
	const char *name;
	NodeAcl	   *owner;
} Topic;

typedef struct Partition
{
	RowId row;
	int64 topic;
	int64 end_offset;
	int32 number;
} Partition;

/* Never updated. */
typedef struct ConsumerGroup
{
	RowId		row;
	int64		id;
	TimestampTz created_at;
	const char *name;
	NodeAcl	   *owner;
} ConsumerGroup;

/* A group has these for a topic's first partitions without a gap, and for all that are claimed. */
typedef struct GroupOffset
{
	RowId		row;
	int64		group;
	int64		topic;
	int64		next_offset;
	TimestampTz committed_at; /* 0 before the first commit */
	int32		partition;
	const char *metadata;
} GroupOffset;

/* The rest exist only while a group has members. */

typedef struct Census
{
	RowId		row;
	int64		group;
	int64		generation; /* the latest of its members' */
	int32		members;
	int32		subscriptions;
	int32		partitions; /* of the topics that are subscribed to */
	const char *assignor;
} Census;

/* Shared by the members that asked for the same, and never updated. */
typedef struct TopicSubscription
{
	RowId		row;
	int64		group;
	int64		id;
	ArrayType  *topics; /* distinct names in byte order, or NULL */
	const char *pattern;
} TopicSubscription;

/* A name that a subscription lists, or the start of all that its pattern matches. */
typedef struct Stem
{
	RowId		row;
	int64		group;
	int64		subscription;
	bool		whole; /* it is a name */
	const char *text;
} Stem;

/* An Account, which ledger.h describes. */
typedef struct StoredAccount
{
	RowId	   row;
	int64	   group;
	int64	   subscription;
	int32	   members;
	ArrayType *topics;
	ArrayType *counts;
} StoredAccount;

/* A static member that has left and kept its assignment is vacant: it has no session. */
typedef struct Member
{
	RowId		row;
	int64		id;
	int64		group;
	int64		subscription;
	int64		session;
	int64		generation;
	TimestampTz joined_at;
	TimestampTz vacant_until;
	int32		revoke_timeout_ms;
	int32		load; /* the claims that have it as their target, and what it is owed */
	int32		owed; /* how many pooled claims it will get */
	const char *instance;
} Member;

/* Who has a partition and who should. It is revoking exactly while they differ. */
typedef struct Claim
{
	RowId		row;
	int64		group;
	int64		topic;
	int64		owner;	/* a member */
	int64		target; /* a member; 0 if it is pooled, or if none subscribes any more */
	int64		epoch;
	TimestampTz revoke_by; /* 0 unless it is revoking */
	int32		partition;
	bool		pooled; /* it goes to any member that is owed one */
} Claim;

extern const StoreTable topic_table;
extern const StoreTable partition_table;
extern const StoreTable group_table;
extern const StoreTable offset_table;
extern const StoreTable census_table;
extern const StoreTable subscription_table;
extern const StoreTable stem_table;
extern const StoreTable account_table;
extern const StoreTable member_table;
extern const StoreTable claim_table;

/* A row that is to outlive its variable, in a list. */
#define ROW_COPY(row) memcpy(palloc(sizeof(row)), &(row), sizeof(row))

/* Reads, by primary key, a row that another refers to. snapshot may be NULL for the latest. */
extern void row_require(const StoreTable *table, void *row, Snapshot snapshot);

#endif
