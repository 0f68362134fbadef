/*
 * Assignors: which member of a group should have which partition.
 *
 * They take plain values and know nothing of tables, so tests and benchmarks run them alone.
 * Topics, members and partitions are all numbered from 0. Partitions are numbered through all
 * topics, and members through all cohorts.
 *
 * Every assignor gives each partition to one member that subscribes to its topic, or to NOBODY if
 * there is none, and changes nothing when it is run on its own result.
 */
#ifndef COORD_ASSIGNOR_H
#define COORD_ASSIGNOR_H

#define NOBODY (-1)

/* The members, at least one, that subscribe to the same topics. */
typedef struct Cohort
{
	int		   nmembers;
	int		   ntopics;
	const int *topics; /* distinct */
} Cohort;

typedef struct Roster
{
	int			  ntopics;
	const int	 *first_partition; /* of each topic, and then the number of all partitions */
	int			  ncohorts;
	const Cohort *cohorts;
} Roster;

/* member_of has each partition's member or NOBODY: before on entry, after on return. */
typedef void (*Assignor)(const Roster *roster, int *member_of);

/*
 * Balanced, then sticky. No partition, and no chain of them, could be passed on to make the loads
 * more even. Within one cohort, no balanced assignment moves fewer partitions.
 */
extern void assign_uniform(const Roster *roster, int *member_of);

/*
 * Cuts each topic into consecutive ranges, one for each subscriber in order. Topics with equal
 * sizes and subscribers are cut alike.
 */
extern void assign_range(const Roster *roster, int *member_of);

/*
 * The rule by which assign_uniform shares a total within a cohort. Replaces each member's load by
 * how many partitions it must give up, or if negative take on.
 */
extern void loads_to_surpluses(int *loads, int nmembers, int total);

#endif
