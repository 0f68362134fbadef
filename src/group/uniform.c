/*
 * The uniform assignor.
 *
 * First each partition is placed with a cohort: it stays with its member or goes into a cohort's
 * pool. With one cohort there is nothing to decide; with more, network.c says how many move. Then
 * one pass deals the pools, and what members have too many, to those who have too few.
 */
#include "postgres.h"

#include "group/assignor.h"
#include "group/network.h"

/* In member_of while the assignor runs: the partition is this cohort's, and no member's yet. */
#define POOL_OF(cohort) (-2 - (cohort))
#define COHORT_OF(pool) (-2 - (pool))

#define ANY_SURPLUS PG_INT32_MIN

typedef struct Uniform
{
	const Roster *roster;
	int			 *member_of;
	int			  nmembers;
	int			 *cohort_of; /* by member */
	int			 *surplus;	 /* by member; its load until the totals are known */
	int			 *totals;	 /* by cohort */
} Uniform;

void
loads_to_surpluses(int *loads, int nmembers, int total)
{
	int base = total / nmembers;
	int extras = total % nmembers;
	int spare = extras;

	/* Those who are above the base keep the extras, as far as they go. */
	for (int i = 0; i < nmembers; i++)
		spare -= loads[i] > base;
	for (int i = 0; i < nmembers; i++)
	{
		bool extra = loads[i] > base ? extras-- > 0 : spare-- > 0;

		loads[i] -= base + extra;
	}
}

/* Turns the loads into surpluses, once the totals are known. */
static void
compute_surpluses(Uniform *uniform)
{
	int *loads = uniform->surplus;

	for (int c = 0; c < uniform->roster->ncohorts; c++)
	{
		loads_to_surpluses(loads, uniform->roster->cohorts[c].nmembers, uniform->totals[c]);
		loads += uniform->roster->cohorts[c].nmembers;
	}
}

/* A shortcut for the usual group, in which one cohort subscribes to every topic. */
static void
place_with_only_cohort(Uniform *uniform)
{
	int	 npartitions = uniform->roster->first_partition[uniform->roster->ntopics];
	int *member_of = uniform->member_of;
	int *loads = uniform->surplus;

	/* By runs: a member's partitions are neighbours, and each increment would wait for the last. */
	for (int partition = 0; partition < npartitions;)
	{
		int member = member_of[partition];
		int start = partition;

		while (partition < npartitions && member_of[partition] == member)
			member_of[partition++] = member == NOBODY ? POOL_OF(0) : member;
		if (member != NOBODY)
			loads[member] += partition - start;
	}
	uniform->totals[0] = npartitions;
	compute_surpluses(uniform);
}

/* Empty shares, topic by topic. first_share gets where each topic's start, and then how many. */
static Share *
list_shares(const Roster *roster, int *first_share)
{
	Share *shares;

	for (int c = 0; c < roster->ncohorts; c++)
		for (int i = 0; i < roster->cohorts[c].ntopics; i++)
			first_share[roster->cohorts[c].topics[i]]++;
	for (int topic = 0; topic < roster->ntopics; topic++)
		first_share[topic + 1] += first_share[topic];

	shares = palloc(first_share[roster->ntopics] * sizeof(Share));

	/* Each topic's shares are filled in from their end, which leaves first_share at their start. */
	for (int c = roster->ncohorts - 1; c >= 0; c--)
		for (int i = 0; i < roster->cohorts[c].ntopics; i++)
		{
			int topic = roster->cohorts[c].topics[i];

			shares[--first_share[topic]] = (Share){.topic = topic, .cohort = c};
		}
	return shares;
}

/*
 * Counts a topic's partitions into its shares and the members' loads, and takes them from members
 * that do not subscribe to it. share_of, by cohort, is all NULL before and after. Returns how many
 * are unassigned.
 */
static int
count_topic(Uniform *uniform, int topic, Share *shares, int nshares, Share **share_of)
{
	const int *first = uniform->roster->first_partition;
	int		   unassigned = 0;

	for (int i = 0; i < nshares; i++)
		share_of[shares[i].cohort] = &shares[i];
	for (int partition = first[topic]; partition < first[topic + 1]; partition++)
	{
		int	   member = uniform->member_of[partition];
		Share *share = member == NOBODY ? NULL : share_of[uniform->cohort_of[member]];

		if (share != NULL)
		{
			share->count++;
			uniform->surplus[member]++;
		}
		else
		{
			uniform->member_of[partition] = NOBODY;
			unassigned++;
		}
	}
	for (int i = 0; i < nshares; i++)
		share_of[shares[i].cohort] = NULL;
	return unassigned;
}

/*
 * Unassigns partitions of a topic from the cohorts that have too many, sparing members whose
 * surplus is below least_surplus. One that gives without having a surplus is made good by the deal.
 */
static void
trim_topic(Uniform *uniform, int topic, int *too_many, int least_surplus)
{
	const int *first = uniform->roster->first_partition;

	for (int partition = first[topic]; partition < first[topic + 1]; partition++)
	{
		int member = uniform->member_of[partition];

		if (member != NOBODY && too_many[uniform->cohort_of[member]] > 0 &&
			uniform->surplus[member] >= least_surplus)
		{
			too_many[uniform->cohort_of[member]]--;
			uniform->surplus[member]--;
			uniform->member_of[partition] = NOBODY;
		}
	}
}

/* Makes a topic's partitions agree with its shares. too_many is room for an int by cohort. */
static void
apply_shares(Uniform *uniform, int topic, const Share *shares, const Share *before, int nshares,
			 int *too_many)
{
	int	 partition = uniform->roster->first_partition[topic];
	bool shrinks = false;

	for (int i = 0; i < nshares; i++)
	{
		too_many[shares[i].cohort] = before[i].count - shares[i].count;
		shrinks |= before[i].count > shares[i].count;
	}
	if (shrinks)
	{
		/* A member that must give up something anyway goes first. */
		trim_topic(uniform, topic, too_many, 1);
		trim_topic(uniform, topic, too_many, ANY_SURPLUS);
	}
	for (int i = 0; i < nshares; i++)
		for (int wanted = shares[i].count - before[i].count; wanted > 0; partition++)
			if (uniform->member_of[partition] == NOBODY)
			{
				uniform->member_of[partition] = POOL_OF(shares[i].cohort);
				wanted--;
			}
}

static void
place_among_cohorts(Uniform *uniform)
{
	const Roster *roster = uniform->roster;
	int			 *first = palloc0((roster->ntopics + 1) * sizeof(int));
	Share		 *shares = list_shares(roster, first);
	int			  nshares = first[roster->ntopics];
	Share		 *before = palloc(nshares * sizeof(Share));
	Share		**share_of = palloc0(roster->ncohorts * sizeof(Share *));
	int			 *unassigned = palloc(roster->ntopics * sizeof(int));
	int			 *too_many = palloc(roster->ncohorts * sizeof(int));

	for (int topic = 0; topic < roster->ntopics; topic++)
		unassigned[topic] = count_topic(uniform, topic, &shares[first[topic]],
										first[topic + 1] - first[topic], share_of);
	memcpy(before, shares, nshares * sizeof(Share));
	network_balance(roster, unassigned, shares, nshares);

	for (int i = 0; i < nshares; i++)
		uniform->totals[shares[i].cohort] += shares[i].count;
	compute_surpluses(uniform);
	for (int topic = 0; topic < roster->ntopics; topic++)
		apply_shares(uniform, topic, &shares[first[topic]], &before[first[topic]],
					 first[topic + 1] - first[topic], too_many);

	pfree(too_many);
	pfree(unassigned);
	pfree(share_of);
	pfree(before);
	pfree(shares);
	pfree(first);
}

/*
 * Fills up a cohort's members one after another, so that each gets neighbouring partitions. Within
 * a cohort the pool and the surpluses add up to what the others lack, so a taker is always left.
 */
static void
deal(const Uniform *uniform)
{
	const Roster *roster = uniform->roster;
	int			  npartitions = roster->first_partition[roster->ntopics];
	int			 *member_of = uniform->member_of;
	int			 *surplus = uniform->surplus;
	int			 *next_taker = palloc(roster->ncohorts * sizeof(int));

	for (int c = 0, member = 0; c < roster->ncohorts; member += roster->cohorts[c++].nmembers)
		next_taker[c] = member;
	for (int partition = 0; partition < npartitions;)
	{
		int from = member_of[partition];
		int cohort;
		int taker;
		int length = 1;
		int most;

		if (likely(from >= 0 ? surplus[from] <= 0 : from == NOBODY))
		{
			partition++;
			continue;
		}
		cohort = from >= 0 ? uniform->cohort_of[from] : COHORT_OF(from);
		while (surplus[next_taker[cohort]] >= 0)
			next_taker[cohort]++;
		taker = next_taker[cohort];

		/* A run of partitions from the same source moves at once. */
		most = Min(-surplus[taker], from >= 0 ? surplus[from] : npartitions - partition);
		member_of[partition++] = taker;
		for (; length < most && member_of[partition] == from; length++)
			member_of[partition++] = taker;
		surplus[taker] += length;
		if (from >= 0)
			surplus[from] -= length;
	}
	pfree(next_taker);
}

void
assign_uniform(const Roster *roster, int *member_of)
{
	Uniform uniform = {.roster = roster, .member_of = member_of};

	for (int c = 0; c < roster->ncohorts; c++)
		uniform.nmembers += roster->cohorts[c].nmembers;
	uniform.cohort_of = palloc0(uniform.nmembers * sizeof(int));
	uniform.surplus = palloc0(uniform.nmembers * sizeof(int));
	uniform.totals = palloc0(roster->ncohorts * sizeof(int));

	if (roster->ncohorts == 1 && roster->cohorts[0].ntopics == roster->ntopics)
		place_with_only_cohort(&uniform);
	else
	{
		for (int c = 0, member = 0; c < roster->ncohorts; c++)
			for (int i = 0; i < roster->cohorts[c].nmembers; i++)
				uniform.cohort_of[member++] = c;
		place_among_cohorts(&uniform);
	}
	deal(&uniform);

	pfree(uniform.totals);
	pfree(uniform.surplus);
	pfree(uniform.cohort_of);
}
