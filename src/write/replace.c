/*
 * replace.c
 *	  A fold whose outcome is given.
 */
#include "postgres.h"

#include "access/xact.h"

#include "table/commands.h"
#include "write/fold.h"
#include "write/journal.h"
#include "write/replace.h"
#include "write/spool.h"

bool
hm_replace_key(Relation rel, const Datum *key, HeapTuple row, List *marks, HmEventKind kind,
			   ItemPointer deleted)
{
	HmEvent event = {.kind = kind};
	bool had_anything;
	CommandId cid;
	HmFold fold;

	hm_fold_begin(&fold, rel, true, false);
	fold.all_marks = true;
	fold.writer.leaves_deletions = deleted != NULL;
	do
	{
		HmKeyState *state = &fold.outcome.state;

		hm_claim_key(&fold.claim, key, LockWaitBlock);
		hm_fold_merge(&fold, key, NULL, 0);
		had_anything = state->row != NULL || state->marks != NIL || fold.group.nrecords > 0;
		if (!had_anything && row == NULL && marks == NIL)
		{
			hm_fold_end(&fold);
			return false;
		}

		if (!hm_rows_are_same(fold.table, state->row, row))
		{
			event.before = state->row;
			event.after = row;
		}
		else
			event.before = event.after = NULL;
		event.marks_before = state->marks;
		event.changes_marks = state->marks != NIL || marks != NIL;
		if (kind == HM_EVENT_NONE)
			fold.outcome.nevents = 0;

		hm_fold_override(&fold, row, marks);
		cid = hm_command_above(GetCurrentCommandId(true));
	} while (!hm_fold_write(&fold, key, cid));

	if (deleted != NULL && row == NULL && fold.claim.base != NULL)
		*deleted = fold.claim.base->t_self;
	hm_spool_note_replaced(fold.table, key);
	if (fold.history != NULL && kind != HM_EVENT_NONE)
		hm_journal_write(fold.history, fold.table, key, event, cid);
	hm_fold_end(&fold);
	CommandCounterIncrement();
	return had_anything;
}
