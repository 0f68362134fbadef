/*
 * Planning: choosing the targets of a group's partitions.
 *
 * Planning the whole group is always right. The other ways read less, and leave the group as its
 * assignor would leave it alone.
 */
#ifndef COORD_PLAN_H
#define COORD_PLAN_H

#include "group/claim.h"

/* Planning a whole group holds them all in memory. */
#define GROUP_MAX_PARTITIONS 2000000

#define ASSIGNOR_UNIFORM "uniform"
#define ASSIGNOR_RANGE "range"

/* plan.c: choosing the way. */

/* NULL for an unknown name. */
extern Assignor assignor_named(const char *name);

/* Whether it has the uniform assignor and several subscriptions. */
extern bool group_is_mixed(const Census *census);

/* After one member came or went, perhaps with its subscription. The census already counts that. */
extern void plan_arrival(Rebalance *rebalance, Participant *newcomer, bool with_subscription);
extern void plan_departure(Rebalance *rebalance, Participant *departed, bool with_subscription);

/* After a topic that the subscription covers was made or grown. */
extern void plan_growth(Rebalance *rebalance, int64 subscription, const Topic *topic,
						int32 former_size);

/* After any topic was dropped. */
extern void plan_drop(Rebalance *rebalance, const Topic *topic);

/* plan_whole.c */

extern void plan_whole_group(Rebalance *rebalance);

/* For an assignor that cuts each topic by itself. The census counts "counted" of its partitions. */
extern void plan_one_topic(Rebalance *rebalance, const Topic *topic, int32 counted);

/* The order in which an assignor sees a subscription's members. */
extern int member_compare(const Member *a, const Member *b);

/* plan_even.c: for a group that has and had the uniform assignor and one subscription. */

extern void plan_even_arrival(Rebalance *rebalance, Participant *newcomer);
extern void plan_even_departure(Rebalance *rebalance, Participant *departed);
extern void plan_even_growth(Rebalance *rebalance, int64 subscription, const Topic *topic,
							 int32 former_size);

/* The members that the rebalance has changed have lost that many partitions, none pooled. */
extern void plan_even_loss(Rebalance *rebalance, int lost);

/*
 * plan_mixed.c: for a group that is mixed. These return false, having changed nothing, if it was
 * not mixed before or no longer reads the same topics.
 */

extern bool plan_mixed_arrival(Rebalance *rebalance, Participant *newcomer);
extern bool plan_mixed_departure(Rebalance *rebalance, Participant *departed);

#endif
