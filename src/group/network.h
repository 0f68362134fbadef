/*
 * How many partitions of each topic each cohort should have: the hard half of assign_uniform.
 *
 * Topics and cohorts are the vertices of a network, joined where the cohort subscribes to the
 * topic. Only counts flow through it, so its size does not depend on the number of partitions or of
 * members.
 */
#ifndef COORD_NETWORK_H
#define COORD_NETWORK_H

#include "group/assignor.h"

typedef struct Share
{
	int topic;
	int cohort;
	int count; /* of the topic's partitions that the cohort has */
} Share;

/*
 * Changes the shares so that they take in each topic's unassigned partitions, if it has a share,
 * and make the members' loads as even as can be. Shares that are like that already do not change.
 */
extern void network_balance(const Roster *roster, const int *unassigned, Share *shares,
							int nshares);

#endif
