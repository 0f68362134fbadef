/*
 * A group in counts: how many members each subscription has, and how many partitions of each topic
 * are targeted at them. Its size does not depend on the number of partitions or of members.
 *
 * It is stored exactly while the group has the uniform assignor and several subscriptions. Only
 * planning changes targets in such a group, and every way of planning it writes the ledger.
 */
#ifndef COORD_LEDGER_H
#define COORD_LEDGER_H

#include "group/assignor.h"
#include "group/tables.h"

typedef struct Account
{
	int64  subscription;
	int32  members;
	int	   ntopics;
	int64 *topics; /* the ids of all that the subscription covers, in order */
	int32 *counts;
} Account;

/* Accounts, numbered as an assignor wants them. */
typedef struct Ledger
{
	List   *accounts; /* by subscription */
	Cohort *cohorts;  /* one for each */
	int		ntopics;
	int64  *topics; /* the ids in any account, in order */
} Ledger;

/* For a list of Topics, with nothing counted yet. */
extern Account *account_new(int64 subscription, int32 members, List *topics);

/* The sum of its counts. */
extern int account_load(const Account *account);

extern List *accounts_read(int64 group);

/* Makes these the group's only accounts, and writes those that differ. */
extern void accounts_write(int64 group, List *accounts);

/* Where the subscription's account is in a list that is not empty, or -1. */
extern int accounts_position(const List *accounts, int64 subscription);

extern Ledger ledger_of(List *accounts);

static inline Account *
ledger_account(const Ledger *ledger, int cohort)
{
	return list_nth(ledger->accounts, cohort);
}

/* The topic's position, or -1. */
extern int ledger_topic(const Ledger *ledger, int64 topic);

/* The member's subscription must cover the topic. */
extern void ledger_count(const Ledger *ledger, const Member *member, int64 topic, int change);

#endif
