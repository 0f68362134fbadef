/* The range assignor. */
#include "postgres.h"

#include "group/assignor.h"

typedef struct Cut
{
	int subscribers; /* that have no range yet */
	int next;		 /* the first partition that is in no range yet */
} Cut;

void
assign_range(const Roster *roster, int *member_of)
{
	const int *first = roster->first_partition;
	Cut		  *cuts = palloc(roster->ntopics * sizeof(Cut));
	int		   first_member = 0;

	for (int partition = 0; partition < first[roster->ntopics]; partition++)
		member_of[partition] = NOBODY;
	for (int topic = 0; topic < roster->ntopics; topic++)
		cuts[topic] = (Cut){.next = first[topic]};
	for (int c = 0; c < roster->ncohorts; c++)
		for (int i = 0; i < roster->cohorts[c].ntopics; i++)
			cuts[roster->cohorts[c].topics[i]].subscribers += roster->cohorts[c].nmembers;

	for (int c = 0; c < roster->ncohorts; c++)
	{
		const Cohort *cohort = &roster->cohorts[c];

		for (int i = 0; i < cohort->ntopics; i++)
		{
			Cut *cut = &cuts[cohort->topics[i]];
			int	 end = first[cohort->topics[i] + 1];

			for (int m = 0; m < cohort->nmembers && cut->next < end; m++)
			{
				int length = (end - cut->next - 1) / cut->subscribers-- + 1;

				while (length-- > 0)
					member_of[cut->next++] = first_member + m;
			}
		}
		first_member += cohort->nmembers;
	}
	pfree(cuts);
}
