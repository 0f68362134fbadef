/*
 * Planning for a member that came or went where subscriptions differ, from a sample of the group.
 *
 * Balancing the ledger tells which cohorts must give or take, and how much. The assignor then runs
 * on that many of their fullest members, or of their emptiest. These may not have the topics that
 * must move, so the result counts only if the ledger shows the whole group balanced by it. If not,
 * the sample grows. At the latest it succeeds with all members of those cohorts.
 */
#include "postgres.h"

#include "base/compare.h"
#include "group/ledger.h"
#include "group/network.h"
#include "group/plan.h"
#include "group/subscription.h"

#define SAMPLE_GROWTH 4

typedef struct Sample
{
	Rebalance *rebalance;
	Ledger	   ledger;	   /* counts only the claims that are not in the sample */
	bool	   fullest;	   /* or else the emptiest members are taken */
	int		  *load_bound; /* by cohort: no member is fuller, or emptier */
	List	 **members;	   /* Participants, by cohort */
	List	  *claims;	   /* those targeted at them, or at the member that went */
} Sample;

/* What the assignor makes of a sample. */
typedef struct Trial
{
	List *members;	 /* Participants, by position */
	int	 *member_of; /* by position in the sample's claims */
} Trial;

/* One of the accounts may count a member more, or less, than had its partitions. */
static Sample
empty_sample(Rebalance *rebalance, List *accounts, bool fullest)
{
	int	   ncohorts = list_length(accounts);
	Sample sample = {rebalance, ledger_of(accounts), fullest, palloc(ncohorts * sizeof(int)),
					 palloc0(ncohorts * sizeof(List *))};

	for (int c = 0; c < ncohorts; c++)
	{
		const Account *account = list_nth(accounts, c);

		sample.load_bound[c] = fullest ? account_load(account) / Max(account->members - 1, 1) + 1
									   : account_load(account) / (account->members + 1);
	}
	return sample;
}

/* Takes the claims that are targeted at the member, out of its account if that is still there. */
static void
take_claims(Sample *sample, const Participant *target)
{
	List	 *claims = store_scan_all(claims_targeted_at(target), sizeof(Claim));
	ListCell *cell;

	sample->claims = list_concat(sample->claims, claims);
	if (accounts_position(sample->ledger.accounts, target->member.subscription) >= 0)
		foreach (cell, claims)
			ledger_count(&sample->ledger, &target->member, ((const Claim *) lfirst(cell))->topic,
						 -1);
}

static void
take_member(Sample *sample, Participant *participant)
{
	int cohort = accounts_position(sample->ledger.accounts, participant->member.subscription);

	if (participant->departed || participant->position != NOBODY)
		return;
	participant->position = 0; /* until a trial numbers it */
	sample->members[cohort] = lappend(sample->members[cohort], participant);
	take_claims(sample, participant);
}

/* By cohort, how many partitions it must gain and lose to balance the ledger. */
static int *
turnovers(const Ledger *ledger, const int *unassigned)
{
	Roster roster = {ledger->ntopics, NULL, list_length(ledger->accounts), ledger->cohorts};
	int	  *turnover = palloc0(roster.ncohorts * sizeof(int));
	int	   nshares = 0;
	Share *shares;
	Share *share;

	for (int c = 0; c < roster.ncohorts; c++)
		nshares += roster.cohorts[c].ntopics;
	share = shares = palloc(nshares * sizeof(Share));
	for (int c = 0; c < roster.ncohorts; c++)
		for (int i = 0; i < roster.cohorts[c].ntopics; i++)
			*share++ =
				(Share){roster.cohorts[c].topics[i], c, ledger_account(ledger, c)->counts[i]};

	network_balance(&roster, unassigned, shares, nshares);
	share = shares;
	for (int c = 0; c < roster.ncohorts; c++)
		for (int i = 0; i < roster.cohorts[c].ntopics; i++)
			turnover[c] += abs(share++->count - ledger_account(ledger, c)->counts[i]);
	pfree(shares);
	return turnover;
}

/* Takes up to "most" of a cohort's fullest or emptiest members. Returns whether it has more. */
static bool
take_from_cohort(Sample *sample, int cohort, int most)
{
	const Account *account = ledger_account(&sample->ledger, cohort);
	List		  *members = participants_by_load(sample->rebalance, account->subscription, most,
												  sample->load_bound[cohort], sample->fullest);
	ListCell	  *cell;

	foreach (cell, members)
		take_member(sample, lfirst(cell));
	return most < account->members;
}

static int
compare_claims(const ListCell *a_cell, const ListCell *b_cell)
{
	const Claim *a = lfirst(a_cell);
	const Claim *b = lfirst(b_cell);

	return a->topic != b->topic ? compare_int64(a->topic, b->topic) : a->partition - b->partition;
}

/* Runs the assignor as if the sample were the whole group. */
static Trial
try_sample(Sample *sample)
{
	const Ledger *ledger = &sample->ledger;
	Cohort		 *cohorts = palloc(list_length(ledger->accounts) * sizeof(Cohort));
	int			 *first = palloc0((ledger->ntopics + 1) * sizeof(int));
	Roster		  roster = {ledger->ntopics, first, 0, cohorts};
	Trial		  trial = {NIL, palloc(list_length(sample->claims) * sizeof(int))};
	ListCell	 *cell;

	for (int c = 0; c < list_length(ledger->accounts); c++)
		if (sample->members[c] != NIL)
		{
			cohorts[roster.ncohorts] = ledger->cohorts[c];
			cohorts[roster.ncohorts++].nmembers = list_length(sample->members[c]);
			trial.members = list_concat(trial.members, sample->members[c]);
		}
	foreach (cell, trial.members)
		((Participant *) lfirst(cell))->position = foreach_current_index(cell);

	list_sort(sample->claims, compare_claims);
	foreach (cell, sample->claims)
	{
		const Claim *claim = lfirst(cell);

		first[ledger_topic(ledger, claim->topic) + 1]++;
		trial.member_of[foreach_current_index(cell)] = claim_position(sample->rebalance, claim);
	}
	for (int topic = 0; topic < ledger->ntopics; topic++)
		first[topic + 1] += first[topic];

	assign_uniform(&roster, trial.member_of);
	return trial;
}

static void
count_trial(const Sample *sample, const Trial *trial, int change)
{
	for (int i = 0; i < list_length(sample->claims); i++)
	{
		const Participant *target = list_nth(trial->members, trial->member_of[i]);

		ledger_count(&sample->ledger, &target->member,
					 ((const Claim *) list_nth(sample->claims, i))->topic, change);
	}
}

/*
 * Whether the loads in a cohort differ by at most one. That holds within the sample and within the
 * rest, so it is enough that both averages lie between the same two loads.
 */
static bool
is_level(const Account *account, int sampled_members, int sampled_load)
{
	int64 rest_members = account->members - sampled_members;
	int64 rest_load = account_load(account) - sampled_load;
	int64 low = account_load(account) / account->members;

	return sampled_load >= low * sampled_members && sampled_load <= (low + 1) * sampled_members &&
		   rest_load >= low * rest_members && rest_load <= (low + 1) * rest_members;
}

/* The trial must be counted in the ledger. */
static bool
balances_group(const Sample *sample, const Trial *trial)
{
	const Ledger *ledger = &sample->ledger;
	int			 *loads = palloc0(list_length(ledger->accounts) * sizeof(int));
	const int	 *turnover = turnovers(ledger, palloc0(ledger->ntopics * sizeof(int)));

	for (int i = 0; i < list_length(sample->claims); i++)
	{
		const Participant *target = list_nth(trial->members, trial->member_of[i]);

		loads[accounts_position(ledger->accounts, target->member.subscription)]++;
	}
	for (int c = 0; c < list_length(ledger->accounts); c++)
		if (turnover[c] > 0 ||
			!is_level(ledger_account(ledger, c), list_length(sample->members[c]), loads[c]))
			return false;
	return true;
}

static void
carry_out(const Sample *sample, const Trial *trial)
{
	for (int i = 0; i < list_length(sample->claims); i++)
	{
		Claim		*claim = list_nth(sample->claims, i);
		Participant *target = list_nth(trial->members, trial->member_of[i]);

		if (claim->target != target->id)
			claim_retarget(sample->rebalance, claim, target);
	}
	accounts_write(sample->rebalance->census.group, sample->ledger.accounts);
}

/* wanted is how many members of each cohort to begin with. It is overwritten. */
static void
rebalance_sample(Sample *sample, int *wanted)
{
	for (;;)
	{
		bool  can_grow = false;
		Trial trial;

		for (int c = 0; c < list_length(sample->ledger.accounts); c++)
			if (wanted[c] > 0 && take_from_cohort(sample, c, wanted[c]))
			{
				wanted[c] *= SAMPLE_GROWTH;
				can_grow = true;
			}
		trial = try_sample(sample);
		count_trial(sample, &trial, 1);
		if (!can_grow || balances_group(sample, &trial))
		{
			carry_out(sample, &trial);
			return;
		}
		count_trial(sample, &trial, -1);
	}
}

static Account *
open_account(const Member *member)
{
	TopicSubscription subscription = {.group = member->group, .id = member->subscription};

	row_require(&subscription_table, &subscription, NULL);
	return account_new(subscription.id, 0, subscription_topics(&subscription));
}

/* Whether the ledger has a topic that is in none of its first accounts. */
static bool
has_topic_beyond(const Ledger *ledger, int first_accounts)
{
	bool *covered = palloc0(ledger->ntopics * sizeof(bool));

	for (int c = 0; c < first_accounts; c++)
		for (int i = 0; i < ledger->cohorts[c].ntopics; i++)
			covered[ledger->cohorts[c].topics[i]] = true;
	return memchr(covered, false, ledger->ntopics) != NULL;
}

bool
plan_mixed_arrival(Rebalance *rebalance, Participant *newcomer)
{
	List	*accounts = accounts_read(rebalance->census.group);
	int		 stored = list_length(accounts);
	Account *account;
	Sample	 sample;
	int		*wanted;
	int		 cohort;

	if (accounts == NIL)
		return false;
	cohort = accounts_position(accounts, newcomer->member.subscription);
	if (cohort < 0)
	{
		cohort = stored;
		accounts = lappend(accounts, open_account(&newcomer->member));
	}
	account = list_nth(accounts, cohort);
	account->members++;

	sample = empty_sample(rebalance, accounts, true);
	if (cohort == stored && has_topic_beyond(&sample.ledger, stored))
		return false;
	wanted = turnovers(&sample.ledger, palloc0(sample.ledger.ntopics * sizeof(int)));

	/* Its own cohort may have to give it a whole load, without any turnover. */
	wanted[cohort] += account_load(account) / account->members + 1;
	take_member(&sample, newcomer);
	rebalance_sample(&sample, wanted);
	return true;
}

bool
plan_mixed_departure(Rebalance *rebalance, Participant *departed)
{
	List	*accounts = accounts_read(rebalance->census.group);
	Account *account =
		list_nth(accounts, accounts_position(accounts, departed->member.subscription));
	Sample sample;
	int	  *unassigned;
	int	  *wanted;
	int	   orphans;

	if (--account->members == 0)
		accounts = list_delete_ptr(accounts, account);
	sample = empty_sample(rebalance, accounts, false);
	take_claims(&sample, departed);
	orphans = list_length(sample.claims);

	unassigned = palloc0(sample.ledger.ntopics * sizeof(int));
	for (int i = 0; i < orphans; i++)
	{
		int topic =
			ledger_topic(&sample.ledger, ((const Claim *) list_nth(sample.claims, i))->topic);

		if (topic < 0)
			return false;
		unassigned[topic]++;
	}
	wanted = turnovers(&sample.ledger, unassigned);

	/* What has not left its owner yet may stay there. */
	for (int i = 0; i < orphans; i++)
		take_member(&sample, participant_get(rebalance,
											 ((const Claim *) list_nth(sample.claims, i))->owner));
	rebalance_sample(&sample, wanted);
	return true;
}
