/*
 * precombine.c
 *	  Dropping the records of a batch that cannot matter.
 *
 * Other batches can only add records to the line.  So a record that its own batch hides stays
 * hidden, and one that its own batch displaces from every column stays displaced, or is hidden
 * along with what displaced it.
 */
#include "postgres.h"

#include "utils/datum.h"

#include "merge/columns.h"
#include "merge/kernel.h"
#include "merge/left_out.h"
#include "merge/merge.h"

/* Do two of the records have different values, such as defaults, in a column that both left out? */
static bool
left_out_values_vary(HmMerger *merger, const HmRecord *records, int nrecords)
{
	for (AttrNumber attnum = 1; attnum <= merger->desc->natts; attnum++)
	{
		Form_pg_attribute column = TupleDescAttr(merger->desc, attnum - 1);
		NullableDatum first = {0};
		bool has_first = false;

		for (int i = 0; i < nrecords; i++)
		{
			NullableDatum value;

			if (!hm_is_left_out(records[i].tuple, attnum))
				continue;
			value.value = heap_getattr(records[i].tuple, attnum, merger->desc, &value.isnull);
			if (!has_first)
				first = value;
			else if (value.isnull != first.isnull ||
					 (!value.isnull &&
					  !datum_image_eq(value.value, first.value, column->attbyval, column->attlen)))
				return true;
			has_first = true;
		}
	}
	return false;
}

/*
 * Does the row depend on which record inserted it, as under insert_only?  Other batches' tombstones
 * and delete events decide which one that is, so all that are not late in this batch must be kept.
 */
static bool
maker_matters(HmMerger *merger, const HmRecord *records, int nrecords)
{
	return merger->rule->insert_only != NULL ||
		   (merger->missing != NULL && left_out_values_vary(merger, records, nrecords));
}

int
hm_precombine_and_tally(HmMerger *merger, HmRecord *records, int nrecords, HmTally *dropped)
{
	HmKeyState state;
	bool *is_late;
	bool keeps_winners;
	int last_delete = -1;
	int kept = 0;

	/* Under these rules every record counts, if only because merging it may fail. */
	if (nrecords < 2 || merger->custom != NULL || merger->combiners != NULL)
		return nrecords;

	keeps_winners = maker_matters(merger, records, nrecords);
	is_late = palloc(nrecords * sizeof(bool));
	hm_merge_start(merger, &state, NULL, NIL);
	for (int i = 0; i < nrecords; i++)
	{
		uint32 late_before = state.tally.records[HM_LATE];

		hm_merge_record(merger, &state, &records[i]);
		is_late[i] = state.tally.records[HM_LATE] != late_before;
		if (records[i].is_delete &&
			(merger->rule->mode == HM_COMMIT_TIME || state.tombstone == records[i].tuple))
			last_delete = i;
	}

	/* Under commit time a whole record replaces the past as thoroughly as a delete event. */
	if (merger->picks_a_record && merger->rule->mode == HM_COMMIT_TIME && state.row != NULL)
		last_delete = -1;

	for (int i = 0; i < nrecords; i++)
	{
		HeapTuple tuple = records[i].tuple;
		bool matters;

		if (records[i].is_delete)
			matters = i == last_delete;
		else if (merger->picks_a_record)
			matters = tuple == state.row;
		else
			matters = hm_columns_use(merger, &state, tuple);

		if (matters || (keeps_winners && !is_late[i]))
			records[kept++] = records[i];
		else
			dropped->records[is_late[i] ? HM_LATE : HM_SUPERSEDED]++;
	}
	pfree(is_late);
	return kept;
}

int
hm_precombine(HmMerger *merger, HmRecord *records, int nrecords)
{
	HmTally dropped = {0};

	return hm_precombine_and_tally(merger, records, nrecords, &dropped);
}
