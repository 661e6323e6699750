/*
 * judge.c
 *	  Putting the outcome of a merge into words.
 *
 * Reasons name columns but no values, since the reader may not be allowed to see the other records.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"

#include "merge/columns.h"
#include "merge/judge.h"
#include "merge/kernel.h"

/* A merge that is run to explain its outcome. */
typedef struct Trial
{
	HmMerger *merger;
	const HmRecord *records;
	HmKeyState state;

	/* Places in 'records', or -1 */
	int last;	  /* in the line, if the key has a row */
	int deletion; /* the last delete event in the line, or record for which a function gave NULL */
} Trial;

/*
 * Merge the records, and note which is the last and which deleted.  The state is left unfinished,
 * so that its row and suppliers still point to the records' own tuples.
 */
static void
run_merge(Trial *trial, List *marks, int nstored, int nrecords)
{
	HmKeyState *state = &trial->state;
	const HmRecord *records = trial->records;
	bool has_row = nstored > 0 && !records[nstored - 1].is_delete;

	trial->last = has_row ? nstored - 1 : -1;
	trial->deletion = nstored > 0 && records[0].is_delete ? 0 : -1;
	hm_merge_start(trial->merger, state, has_row ? records[nstored - 1].tuple : NULL, marks);
	for (int i = nstored; i < nrecords; i++)
	{
		hm_merge_record(trial->merger, state, &records[i]);
		if (trial->merger->rule->mode == HM_EVENT_TIME ? state->tombstone == records[i].tuple
													   : state->row == NULL)
			trial->deletion = i;
		if (state->row == NULL)
			trial->last = -1;
		else if (state->row == records[i].tuple || trial->merger->custom != NULL)
			trial->last = i;
	}
}

/* Is record i before the last deletion in the line? False if there was no deletion. */
static bool
is_hidden(const Trial *trial, int i)
{
	HeapTuple tuple = trial->records[i].tuple;

	if (trial->deletion < 0 || trial->merger->rule->mode != HM_EVENT_TIME)
		return i < trial->deletion;
	if (i < trial->deletion)
		return hm_lines_up_after(trial->merger, trial->records[trial->deletion].tuple, tuple);
	return !hm_lines_up_after(trial->merger, tuple, trial->records[trial->deletion].tuple);
}

/* The judgement for record i, which is trial->deletion. */
static HmJudgement
judge_deletion(const Trial *trial, int i)
{
	if (!trial->records[i].is_delete)
		return (HmJudgement){trial->last < 0, "the merge function deleted the key"};
	if (trial->last < 0)
		return (HmJudgement){true, "deleted the key"};
	return (HmJudgement){false, trial->merger->rule->mode == HM_EVENT_TIME
									? "a delete that hides only the records older than it"
									: "a later record brought the key back"};
}

static const char *
why_it_won(const HmRule *rule)
{
	if (rule->mode == HM_EVENT_TIME)
		return "newest ordering value";
	return rule->on_tie == HM_TIE_LAST ? "last to arrive" : "first to arrive";
}

static const char *
why_it_lost(const Trial *trial, int i)
{
	const HmRule *rule = trial->merger->rule;

	if (rule->mode != HM_EVENT_TIME)
		return rule->on_tie == HM_TIE_LAST ? "a later record replaced it"
										   : "an earlier record is kept";
	if (hm_compare_ordering(trial->merger, trial->records[i].tuple, trial->state.row) != 0)
		return "older ordering value";
	return rule->on_tie == HM_TIE_LAST ? "tie: a later record has the same ordering value"
									   : "tie: an earlier record has the same ordering value";
}

/* Append to 'reason' the names of the columns whose values came from record i. */
static const char *
with_columns_supplied(const Trial *trial, int i, const char *reason)
{
	TupleDesc desc = trial->merger->desc;
	const char *separator = "; supplied ";
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoString(&text, reason);
	for (AttrNumber attnum = 1; attnum <= desc->natts; attnum++)
	{
		if (!hm_column_comes_from(trial->merger, &trial->state, attnum, trial->records[i].tuple))
			continue;
		appendStringInfo(&text, "%s%s", separator,
						 quote_identifier(NameStr(TupleDescAttr(desc, attnum - 1)->attname)));
		separator = ", ";
	}
	return text.data;
}

static HmJudgement
judge(const Trial *trial, int i)
{
	HmJudgement judgement = {i == trial->last};

	if (i == trial->deletion)
		return judge_deletion(trial, i);
	if (trial->records[i].is_delete || trial->last < 0 || (!judgement.won && is_hidden(trial, i)))
		return (HmJudgement){false, "hidden by a delete"};
	if (trial->merger->custom != NULL)
		return (HmJudgement){judgement.won, "merged by the merge function"};

	judgement.reason = judgement.won ? why_it_won(trial->merger->rule) : why_it_lost(trial, i);
	if (trial->state.work != NULL)
		judgement.reason = with_columns_supplied(trial, i, judgement.reason);
	return judgement;
}

HmJudgement *
hm_judge_records(HmMerger *merger, List *marks, const HmRecord *records, int nstored, int nrecords)
{
	HmJudgement *judgements = palloc_extended(nrecords * sizeof(HmJudgement), MCXT_ALLOC_HUGE);
	Trial trial = {merger, records};

	run_merge(&trial, marks, nstored, nrecords);
	for (int i = 0; i < nrecords; i++)
		judgements[i] = judge(&trial, i);
	return judgements;
}
