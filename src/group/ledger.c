#include "postgres.h"

#include "base/compare.h"
#include "catalog/pg_type.h"
#include "group/ledger.h"
#include "lib/qunique.h"
#include "utils/datum.h"

static int
compare_ids(const void *a, const void *b)
{
	return compare_int64(*(const int64 *) a, *(const int64 *) b);
}

static int
position_of(int64 id, const int64 *ids, int count)
{
	const int64 *found = bsearch(&id, ids, count, sizeof(int64), compare_ids);

	return found ? (int) (found - ids) : -1;
}

Account *
account_new(int64 subscription, int32 members, List *topics)
{
	Account *account = palloc(sizeof(Account));
	int		 ntopics = list_length(topics);

	*account = (Account){subscription, members, ntopics, palloc(ntopics * sizeof(int64)),
						 palloc0(ntopics * sizeof(int32))};
	for (int i = 0; i < ntopics; i++)
		account->topics[i] = ((const Topic *) list_nth(topics, i))->id;
	qsort(account->topics, ntopics, sizeof(int64), compare_ids);
	return account;
}

int
account_load(const Account *account)
{
	int load = 0;

	for (int i = 0; i < account->ntopics; i++)
		load += account->counts[i];
	return load;
}

static StoreScan *
scan_accounts(int64 group)
{
	return store_scan(&account_table, NULL, &(StoredAccount){.group = group}, 1, NULL);
}

List *
accounts_read(int64 group)
{
	StoreScan	 *scan = scan_accounts(group);
	StoredAccount stored;
	List		 *accounts = NIL;

	while (store_scan_next(scan, &stored))
	{
		Account *account = palloc(sizeof(Account));

		*account =
			(Account){stored.subscription, stored.members,
					  ArrayGetNItems(ARR_NDIM(stored.topics), ARR_DIMS(stored.topics)),
					  (int64 *) ARR_DATA_PTR(stored.topics), (int32 *) ARR_DATA_PTR(stored.counts)};
		accounts = lappend(accounts, account);
	}
	store_scan_end(scan);
	return accounts;
}

static StoredAccount
account_to_row(int64 group, const Account *account)
{
	int	   count = account->ntopics;
	Datum *topics = palloc(count * sizeof(Datum));
	Datum *counts = palloc(count * sizeof(Datum));

	for (int i = 0; i < count; i++)
	{
		topics[i] = Int64GetDatum(account->topics[i]);
		counts[i] = Int32GetDatum(account->counts[i]);
	}
	return (StoredAccount){
		.group = group,
		.subscription = account->subscription,
		.members = account->members,
		.topics = construct_array(topics, count, INT8OID, sizeof(int64), true, TYPALIGN_DOUBLE),
		.counts = construct_array(counts, count, INT4OID, sizeof(int32), true, TYPALIGN_INT)};
}

static bool
holds(const ArrayType *array, const void *elements, size_t size)
{
	return ARR_SIZE(array) - ARR_DATA_OFFSET(array) == size &&
		   memcmp(ARR_DATA_PTR(array), elements, size) == 0;
}

static void
update_account(const StoredAccount *stored, const Account *account)
{
	StoredAccount changed;

	if (stored->members == account->members &&
		holds(stored->topics, account->topics, account->ntopics * sizeof(int64)) &&
		holds(stored->counts, account->counts, account->ntopics * sizeof(int32)))
		return;
	changed = account_to_row(stored->group, account);
	changed.row = stored->row;
	store_update(&account_table, &changed);
}

void
accounts_write(int64 group, List *accounts)
{
	StoreScan	 *scan = scan_accounts(group);
	StoredAccount stored;
	int			  next = 0;

	while (store_scan_next(scan, &stored))
	{
		const Account *account = next < list_length(accounts) ? list_nth(accounts, next) : NULL;

		if (account != NULL && account->subscription == stored.subscription)
			update_account(&stored, list_nth(accounts, next++));
		else
			store_delete(&account_table, &stored);
	}
	store_scan_end(scan);

	/* Ids only grow, so new subscriptions come last. */
	while (next < list_length(accounts))
	{
		stored = account_to_row(group, list_nth(accounts, next++));
		store_insert(&account_table, &stored);
	}
}

static int
compare_with_account(const void *subscription, const void *cell)
{
	return compare_ids(subscription,
					   &((const Account *) lfirst((const ListCell *) cell))->subscription);
}

int
accounts_position(const List *accounts, int64 subscription)
{
	const ListCell *found = bsearch(&subscription, accounts->elements, list_length(accounts),
									sizeof(ListCell), compare_with_account);

	return found ? list_cell_number(accounts, found) : -1;
}

static void
number_topics(Ledger *ledger)
{
	size_t	  count = 0;
	ListCell *cell;

	foreach (cell, ledger->accounts)
		count += ((const Account *) lfirst(cell))->ntopics;
	ledger->topics = palloc(count * sizeof(int64));
	count = 0;
	foreach (cell, ledger->accounts)
	{
		const Account *account = lfirst(cell);

		memcpy(&ledger->topics[count], account->topics, account->ntopics * sizeof(int64));
		count += account->ntopics;
	}
	qsort(ledger->topics, count, sizeof(int64), compare_ids);
	ledger->ntopics = (int) qunique(ledger->topics, count, sizeof(int64), compare_ids);
}

Ledger
ledger_of(List *accounts)
{
	Ledger ledger = {accounts, palloc(list_length(accounts) * sizeof(Cohort))};

	number_topics(&ledger);
	for (int c = 0; c < list_length(accounts); c++)
	{
		const Account *account = list_nth(accounts, c);
		int			  *topics = palloc(account->ntopics * sizeof(int));

		for (int i = 0; i < account->ntopics; i++)
			topics[i] = ledger_topic(&ledger, account->topics[i]);
		ledger.cohorts[c] = (Cohort){account->members, account->ntopics, topics};
	}
	return ledger;
}

int
ledger_topic(const Ledger *ledger, int64 topic)
{
	return position_of(topic, ledger->topics, ledger->ntopics);
}

void
ledger_count(const Ledger *ledger, const Member *member, int64 topic, int change)
{
	Account *account =
		ledger_account(ledger, accounts_position(ledger->accounts, member->subscription));
	int position = position_of(topic, account->topics, account->ntopics);

	Assert(position >= 0);
	account->counts[position] += change;
}
