/* Finding rows of the change log. */
#include "postgres.h"

#include "base/scratch.h"
#include "compat.h"
#include "log/changelog.h"

Records
changelog_records(const LogRow *row)
{
	/* A value with a four-byte header is aligned. */
	const bytea *records = DatumGetByteaP(PointerGetDatum(row->records));

	return (Records){VARDATA(records), (const char *) records + VARSIZE(records)};
}

StoreScan *
changelog_scan(int64 after, int64 through, Snapshot snapshot)
{
	StoreScan *scan = store_scan(&log_table, NULL, NULL, 0, snapshot);

	store_scan_bound(scan, BTGreaterStrategyNumber, &(LogRow){.position = after});
	store_scan_bound(scan, BTLessEqualStrategyNumber, &(LogRow){.position = through});
	return scan;
}

bool
changelog_newest(Snapshot snapshot, LogRow *row)
{
	StoreScan *scan = store_scan(&log_table, NULL, NULL, 0, snapshot);

	store_scan_backward(scan);
	return store_scan_first(scan, row);
}

void
changelog_visit(int64 after, int64 through, Snapshot snapshot, LogVisitor visit, void *argument)
{
	StoreScan	 *scan = changelog_scan(after, through, snapshot);
	MemoryContext scratch = scratch_begin();
	LogRow		  row;

	while (store_scan_next(scan, &row) && visit(row.position, changelog_records(&row), argument))
		MemoryContextReset(scratch);
	scratch_end(scratch);
	store_scan_end(scan);
}
