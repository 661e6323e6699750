/*
 * passes.c
 *	  Sizing passes by the counts of records in the history log.
 */
#include "postgres.h"

#include "history/passes.h"
#include "storage/history_log.h"

/* Go through commits until they have that many records, or none is left.  Returns their number. */
static int64
take_records(HmSideScan *scan, bool backward, int64 records, HmInstant *last)
{
	int64 taken = 0;
	HmLogRow commit;

	while (taken < records &&
		   (backward ? hm_history_log_previous : hm_history_log_next)(scan, &commit))
	{
		taken += Max(commit.records, 1);
		*last = commit.instant;
	}
	return taken;
}

HmInstant
hm_instant_after_records(Oid relid, const HmHistoryRange *range, int64 records, Snapshot snapshot)
{
	HmInstant last = range->until;
	HmSideScan scan;

	hm_history_log_scan(&scan, relid, HM_LOG_COMMIT, range->after, range->until, snapshot);
	if (take_records(&scan, false, records, &last) < records)
		last = range->until;
	hm_side_end(&scan);
	return last;
}

bool
hm_narrow_to_pass(Oid relid, HmHistoryRange *range, bool from_the_end, int64 *records,
				  Snapshot snapshot)
{
	HmInstant last = HM_INSTANT_NONE;
	HmInstant unused;
	HmSideScan scan;
	int64 taken;
	int64 others;
	bool is_small;

	hm_history_log_scan(&scan, relid, HM_LOG_COMMIT, range->after, range->until, snapshot);
	taken = take_records(&scan, from_the_end, *records, &last);
	others = taken * (HM_PASS_GROWTH - 1);
	is_small = taken >= *records && take_records(&scan, from_the_end, others, &unused) >= others;
	hm_side_end(&scan);
	if (!is_small)
		return false;

	if (from_the_end)
		range->after = last - 1;
	else
		range->until = last;
	*records = taken * HM_PASS_GROWTH;
	return true;
}
