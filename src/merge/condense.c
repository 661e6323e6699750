/*
 * condense.c
 *	  Precombining under column_merge.
 *
 * The records that supply a column are kept.  A combined column does not care which record its
 * values come from, so the first of those gets the total, and the others NULL.
 */
#include "postgres.h"

#include "merge/columns.h"
#include "merge/condense.h"
#include "merge/kernel.h"
#include "merge/merge.h"

/* Form the record's tuple again with the combined columns of 'totals', or with NULL in them. */
static HeapTuple
with_totals(const HmMerger *merger, HeapTuple tuple, HeapTuple totals)
{
	TupleDesc desc = merger->desc;
	Datum *values = palloc(sizeof(Datum) * desc->natts);
	bool *nulls = palloc(sizeof(bool) * desc->natts);

	heap_deform_tuple(tuple, desc, values, nulls);
	for (int i = 0; i < desc->natts; i++)
	{
		if (merger->roles[i] != HM_ROLE_COMBINED)
			continue;
		nulls[i] = true;
		if (totals != NULL)
			values[i] = heap_getattr(totals, i + 1, desc, &nulls[i]);
	}
	return heap_form_tuple(desc, values, nulls);
}

int
hm_condense(HmMerger *merger, HmRecord *records, int nrecords)
{
	HmKeyState state;
	int kept = 0;

	Assert(merger->combiners != NULL);

	hm_merge_start(merger, &state, NULL, NIL);
	for (int i = 0; i < nrecords; i++)
	{
		Assert(!records[i].is_delete);
		hm_merge_record(merger, &state, &records[i]);
	}
	for (int i = 0; i < nrecords; i++)
		if (hm_columns_use(merger, &state, records[i].tuple))
			records[kept++] = records[i];

	hm_merge_finish(merger, &state);
	for (int i = 0; i < kept; i++)
		records[i].tuple = with_totals(merger, records[i].tuple, i == 0 ? state.row : NULL);
	return kept;
}
