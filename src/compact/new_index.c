/*
 * new_index.c
 *	  Checking records and states against a new index, and giving the bottom runs its parts.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "compact/compact.h"
#include "compact/levels.h"
#include "compact/new_index.h"
#include "read/cursor.h"
#include "table/record_check.h"
#include "write/fold.h"

/* May all of the key's records stay pending, given the indexes that the table now has? */
static bool
group_can_wait(const HmTable *table, HmRecordCheck *check, const HmGroup *group)
{
	if (table->merges_on_write_because != NULL)
		return group->nrecords == 0;
	for (int i = 0; i < group->nrecords; i++)
		if (!(group->records[i].flags & HM_ENTRY_DELETE) &&
			!hm_record_can_wait(check, &group->records[i].tuple))
			return false;
	return true;
}

void
hm_fold_what_cannot_wait(Relation rel)
{
	MemoryContext per_key;
	HmRecordCheck *check;
	HmReader reader;
	HmCursor *cursor;
	HmGroup *group;

	if (!hm_reader_open_latest(&reader, rel))
		return;
	per_key = AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	check = hm_record_check_create(reader.table);
	cursor = hm_cursor_begin(&reader, &(HmCursorOptions){0});
	while ((group = hm_cursor_next(cursor)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);
		HmFold fold;

		if (!group_can_wait(reader.table, check, group))
		{
			hm_fold_begin(&fold, rel, false, false);
			hm_fold_records(&fold, group->key, NULL, 0, GetCurrentCommandId(true));
			hm_fold_end(&fold);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
	}
	hm_cursor_end(cursor);
	hm_reader_close_latest(&reader);
	CommandCounterIncrement();
	MemoryContextDelete(per_key);
}

bool
hm_write_missing_parts(Relation rel)
{
	HmReader reader;
	bool lacks_some;

	if (!hm_reader_open_latest(&reader, rel))
		return false;
	lacks_some = hm_table_is_sorted(reader.table) && hm_bottom_run_without_parts(&reader) != NULL;
	hm_reader_close_latest(&reader);
	if (lacks_some)
		hm_merge_while_due(rel);
	return lacks_some;
}
