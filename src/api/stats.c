/* The figures of coord.stats that come from shared memory. */
#include "postgres.h"

#include "api/door.h"
#include "base/database.h"
#include "log/changelog.h"

PG_FUNCTION_INFO_V1(coord_activity);

/* coord_store.activity(): the tallies, then the horizon and how far watches have been told. */
Datum
coord_activity(PG_FUNCTION_ARGS)
{
	Datum values[TALLY_COUNT + 2] = {0};
	bool  nulls[lengthof(values)];

	sql_reader();
	memset(nulls, my_database == NULL, sizeof(nulls));
	if (my_database != NULL)
	{
		for (Tally tally = 0; tally < TALLY_COUNT; tally++)
			values[tally] = Int64GetDatum(tally_read(tally));
		values[TALLY_COUNT] = Int64GetDatum(changelog_horizon());
		values[TALLY_COUNT + 1] = Int64GetDatum(my_database->dispatched);
	}
	rows_begin(fcinfo);
	rows_add(fcinfo, values, nulls);
	return 0;
}
