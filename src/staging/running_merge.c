/*
 * running_merge.c
 *	  Merging one key's records a few at a time.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"

#include "staging/running_merge.h"

HmRunningMerge
hm_running_merge(HmMerger *merger, HeapTuple row, List *marks)
{
	return (HmRunningMerge){
		.row = row, .marks = marks, .merger = merger, .context = CurrentMemoryContext};
}

/* Replace '*kept' by a copy of 'tuple', which may be NULL. */
static void
keep_tuple(HeapTuple *kept, HeapTuple tuple, bool free_old)
{
	HeapTuple old = *kept;

	*kept = heap_copytuple(tuple);
	if (old != NULL && free_old)
		heap_freetuple(old);
}

/* Replace the marks by a copy of 'marks'.  The old ones are freed unless they are the caller's. */
static void
keep_marks(HmRunningMerge *run, List *marks)
{
	List *copies = hm_copy_marks(marks);

	if (run->owns_marks)
		hm_free_marks(run->marks);
	run->marks = copies;
	run->owns_marks = true;
}

void
hm_running_merge_add(const HmRecord *records, int nrecords, void *running_merge)
{
	HmRunningMerge *run = running_merge;
	HeapTuple last_delete = run->last_delete;
	HmKeyState state;
	MemoryContext caller;

	hm_merge_start(run->merger, &state, run->row, run->marks);
	for (int i = 0; i < nrecords; i++)
	{
		CHECK_FOR_INTERRUPTS();
		hm_merge_record(run->merger, &state, &records[i]);
		run->was_deleted |= state.row == NULL;
		if (records[i].is_delete &&
			(last_delete == NULL || hm_lines_up_after(run->merger, records[i].tuple, last_delete)))
			last_delete = records[i].tuple;
	}
	hm_merge_finish(run->merger, &state);

	caller = MemoryContextSwitchTo(run->context);
	if (state.marks_changed)
		keep_marks(run, state.marks);
	if (state.row != run->row)
	{
		keep_tuple(&run->row, state.row, run->owns_row);
		run->owns_row = true;
	}
	if (last_delete != run->last_delete)
		keep_tuple(&run->last_delete, last_delete, true);
	MemoryContextSwitchTo(caller);
}
