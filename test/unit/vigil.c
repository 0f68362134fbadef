/* When a process polls, for waits that are short or long by decree. */
#include "postgres.h"

#include "zookeeper/vigil.h"

#define WAITS 10000

/* Returns whether it polled. */
static bool
wait_once(Vigil *vigil, bool short_if_polling, bool short_if_sleeping)
{
	bool polled;

	vigil_begin(vigil, PG_INT32_MAX);
	polled = vigil_polls(vigil);
	if (!(polled ? short_if_polling : short_if_sleeping))
		vigil_begin(vigil, 0);
	vigil_end(vigil);
	return polled;
}

static void
expect_polls(const char *situation, int polls, int least, int most)
{
	if (polls < least || polls > most)
	{
		fprintf(stderr, "%s: %d polls in %d waits\n", situation, polls, WAITS);
		exit(1);
	}
}

int
main(void)
{
	Vigil vigil = {0};
	int	  polls = 0;

	for (int i = 0; i < WAITS; i++)
		polls += wait_once(&vigil, false, false);
	expect_polls("a slow disk", polls, 0, 1);

	polls = 0;
	for (int i = 0; i < WAITS; i++)
		polls += wait_once(&vigil, false, true);
	expect_polls("no processor to spare", polls, 1, WAITS / 100);

	polls = 0;
	for (int i = 0; i < WAITS; i++)
		polls += wait_once(&vigil, i % 20 != 0, i % 20 != 0);
	expect_polls("a fast disk that falters now and then", polls, WAITS * 9 / 10, WAITS);
	return 0;
}
