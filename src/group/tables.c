#include "postgres.h"

#include "group/tables.h"

static const size_t topic_columns[] = {
	offsetof(Topic, id),   offsetof(Topic, created_at), offsetof(Topic, partitions),
	offsetof(Topic, name), offsetof(Topic, owner),
};

static const size_t partition_columns[] = {
	offsetof(Partition, topic),
	offsetof(Partition, end_offset),
	offsetof(Partition, number),
};

static const size_t group_columns[] = {
	offsetof(ConsumerGroup, id),
	offsetof(ConsumerGroup, created_at),
	offsetof(ConsumerGroup, name),
	offsetof(ConsumerGroup, owner),
};

static const size_t offset_columns[] = {
	offsetof(GroupOffset, group),		offsetof(GroupOffset, topic),
	offsetof(GroupOffset, next_offset), offsetof(GroupOffset, committed_at),
	offsetof(GroupOffset, partition),	offsetof(GroupOffset, metadata),
};

static const size_t census_columns[] = {
	offsetof(Census, group),		 offsetof(Census, generation), offsetof(Census, members),
	offsetof(Census, subscriptions), offsetof(Census, partitions), offsetof(Census, assignor),
};

static const size_t subscription_columns[] = {
	offsetof(TopicSubscription, group),
	offsetof(TopicSubscription, id),
	offsetof(TopicSubscription, topics),
	offsetof(TopicSubscription, pattern),
};

static const size_t stem_columns[] = {offsetof(Stem, group), offsetof(Stem, subscription),
									  offsetof(Stem, whole), offsetof(Stem, text)};

static const size_t account_columns[] = {
	offsetof(StoredAccount, group),	  offsetof(StoredAccount, subscription),
	offsetof(StoredAccount, members), offsetof(StoredAccount, topics),
	offsetof(StoredAccount, counts),
};

static const size_t member_columns[] = {
	offsetof(Member, id),			offsetof(Member, group),
	offsetof(Member, subscription), offsetof(Member, session),
	offsetof(Member, generation),	offsetof(Member, joined_at),
	offsetof(Member, vacant_until), offsetof(Member, revoke_timeout_ms),
	offsetof(Member, load),			offsetof(Member, owed),
	offsetof(Member, instance),
};

static const size_t claim_columns[] = {
	offsetof(Claim, group),		offsetof(Claim, topic),	 offsetof(Claim, owner),
	offsetof(Claim, target),	offsetof(Claim, epoch),	 offsetof(Claim, revoke_by),
	offsetof(Claim, partition), offsetof(Claim, pooled),
};

const StoreTable topic_table = STORE_TABLE("topic", topic_columns);
const StoreTable partition_table = STORE_TABLE("partition", partition_columns);
const StoreTable group_table = STORE_TABLE("consumer_group", group_columns);
const StoreTable offset_table = STORE_TABLE("group_offset", offset_columns);
const StoreTable census_table = STORE_TABLE("census", census_columns);
const StoreTable subscription_table = STORE_TABLE("subscription", subscription_columns);
const StoreTable stem_table = STORE_TABLE("stem", stem_columns);
const StoreTable account_table = STORE_TABLE("account", account_columns);
const StoreTable member_table = STORE_TABLE("member", member_columns);
const StoreTable claim_table = STORE_TABLE("claim", claim_columns);

void
row_require(const StoreTable *table, void *row, Snapshot snapshot)
{
	if (!store_get(table, row, snapshot))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("a row of coord_store.%s is missing", table->name));
}
