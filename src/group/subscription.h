/*
 * What a member wants to read: topics by name, by pattern, or both.
 *
 * A subscription holds names and not ids, so it takes in a topic that is made, or made again,
 * later.
 */
#ifndef COORD_SUBSCRIPTION_H
#define COORD_SUBSCRIPTION_H

#include "group/tables.h"

#define SUBSCRIPTION_MAX_TOPICS 10000
#define SUBSCRIPTION_PATTERN_MAX_BYTES 1024

/* Fills in topics and pattern. Fails with RESULT_BAD_ARGUMENT or RESULT_PAST_LIMIT. */
extern CoordResult subscription_describe(List *names, const char *pattern,
										 TopicSubscription *subscription);

extern bool subscription_equals(const TopicSubscription *a, const TopicSubscription *b);
extern bool subscription_covers(const TopicSubscription *subscription, const char *topic_name);

/* The Topics that it covers, each once. */
extern List *subscription_topics(const TopicSubscription *subscription);

/* A group's TopicSubscriptions, oldest first. */
extern List *subscriptions_of(int64 group);

/* The names that it lists, and what all matches of its pattern begin with: NULL if it has none. */
extern List *subscription_names(const TopicSubscription *subscription);
extern char *subscription_prefix(const TopicSubscription *subscription);

/* stem.c: keeping subscriptions so that a topic finds its own without reading the others. */

extern void subscription_insert(TopicSubscription *subscription);
extern void subscription_delete(int64 group, int64 id);

/* The Stems by which subscriptions cover the topic, in the order of their groups. */
extern List *stems_covering(const char *topic_name);

#endif
