/*
 * Finding the subscriptions that cover a topic.
 *
 * A subscription has a stem for each name that it lists, and one for its pattern: the text that all
 * matches begin with, which may be empty. Only patterns whose stem begins the topic's name are
 * tried.
 */
#include "postgres.h"

#include "base/compare.h"
#include "group/subscription.h"

static void
insert_stem(const TopicSubscription *subscription, const char *text, bool whole)
{
	store_insert(&stem_table, &(Stem){.group = subscription->group,
									  .subscription = subscription->id,
									  .whole = whole,
									  .text = text});
}

void
subscription_insert(TopicSubscription *subscription)
{
	List	   *names = subscription_names(subscription);
	const char *prefix = subscription_prefix(subscription);
	ListCell   *cell;

	store_insert(&subscription_table, subscription);
	foreach (cell, names)
		insert_stem(subscription, lfirst(cell), true);
	if (prefix != NULL)
		insert_stem(subscription, prefix, false);
}

void
subscription_delete(int64 group, int64 id)
{
	TopicSubscription subscription = {.group = group, .id = id};
	Stem			  stem = {.subscription = id};
	StoreScan		 *scan = store_scan(&stem_table, NULL, &stem, 1, NULL);

	while (store_scan_next(scan, &stem))
		store_delete(&stem_table, &stem);
	store_scan_end(scan);
	row_require(&subscription_table, &subscription, NULL);
	store_delete(&subscription_table, &subscription);
}

static size_t
common_length(const char *a, const char *b)
{
	size_t length = 0;

	while (a[length] != '\0' && a[length] == b[length])
		length++;
	return length;
}

/* Its group is not locked, so the subscription may have gone since. */
static bool
is_matched(const Stem *stem, const char *name)
{
	TopicSubscription subscription = {.group = stem->group, .id = stem->subscription};

	return store_get(&subscription_table, &subscription, NULL) &&
		   subscription_covers(&subscription, name);
}

/* Goes down the index from the name, and past each stem that strays from it to where they part. */
static List *
stems_of_patterns(const char *name)
{
	Stem	   stem = {.whole = false, .text = name};
	StoreScan *scan = store_scan(&stem_table, "stem_by_text", &stem, 1, NULL);
	List	  *stems = NIL;

	store_scan_bound(scan, BTLessEqualStrategyNumber, &stem);
	store_scan_backward(scan);
	while (store_scan_next(scan, &stem))
	{
		size_t common = common_length(stem.text, name);

		if (stem.text[common] != '\0')
			store_scan_skip(scan, &(Stem){.text = pnstrdup(name, common)});
		else if (is_matched(&stem, name))
			stems = lappend(stems, ROW_COPY(stem));
	}
	store_scan_end(scan);
	return stems;
}

static int
compare_groups(const ListCell *a, const ListCell *b)
{
	int64 first = ((const Stem *) lfirst(a))->group;
	int64 second = ((const Stem *) lfirst(b))->group;

	return compare_int64(first, second);
}

List *
stems_covering(const char *topic_name)
{
	Stem  named = {.whole = true, .text = topic_name};
	List *stems =
		store_scan_all(store_scan(&stem_table, "stem_by_text", &named, 2, NULL), sizeof(Stem));

	stems = list_concat(stems, stems_of_patterns(topic_name));
	list_sort(stems, compare_groups);
	return stems;
}
