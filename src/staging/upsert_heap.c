/*
 * upsert_heap.c
 *	  Writing a batch into an ordinary table, with one MERGE.
 *
 * The kernel runs inside the WHEN conditions.  MERGE evaluates those again if another transaction
 * changes the row first, so no update is lost.  It cannot cope with another transaction inserting
 * the key, so then the batch is rolled back and run again.  Keys are written in order and a failed
 * attempt gives up its locks, so concurrent calls do not deadlock with each other.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_index.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "merge/equal_image.h"
#include "staging/running_merge.h"
#include "staging/upsert.h"
#include "util/attempt.h"

/* A key that keeps conflicting is one that row security hides or a trigger changes. */
#define ATTEMPTS_PER_KEY 8

typedef struct HeapFeed
{
	HmUpsertFeed feed;
	HmUpsert *upsert;
	const char *sql;
	bool secured;		  /* by row security */
	List *read;			  /* the target's attnums that the statement passes to decide() */
	int32 checked_typmod; /* of the record type that those came in */
	TupleDesc read_desc;
	MemoryContext batch_context;
	MemoryContext key_context;
	int last_row;
} HeapFeed;

/* The target columns that the rule reads.  No others, as each needs the SELECT privilege. */
static List *
columns_to_read(const HmUpsert *upsert)
{
	const HmRule *rule = upsert->spec.rule;
	List *read = NIL;

	for (int i = 0; i < rule->nordering; i++)
		read = lappend_int(read, rule->ordering[i].attnum);
	if (hm_rule_picks_a_record(rule))
		return read;

	for (int attnum = 1; attnum <= upsert->ncolumns; attnum++)
		if (!TupleDescAttr(rule->desc, attnum - 1)->attisdropped &&
			(rule->mode == HM_CUSTOM || hm_upsert_source_has(upsert, attnum)))
		{
			read = list_append_unique_int(read, attnum);
			if (hm_rule_group_of(rule, attnum) != InvalidAttrNumber)
				read = list_append_unique_int(read, hm_rule_group_of(rule, attnum));
		}
	return read;
}

/*
 * Check that the record passed to upsert_action() has the types of the columns in heap->read, and
 * remember its descriptor.  A trigger could call that function with any record.
 */
static void
check_record_type(HeapFeed *heap, HeapTupleHeader stored)
{
	TupleDesc target = heap->upsert->spec.rule->desc;
	MemoryContext caller = MemoryContextSwitchTo(heap->batch_context);
	TupleDesc desc = lookup_rowtype_tupdesc_copy(HeapTupleHeaderGetTypeId(stored),
												 HeapTupleHeaderGetTypMod(stored));
	bool fits = HeapTupleHeaderGetTypMod(stored) >= 0 && desc->natts == list_length(heap->read);

	MemoryContextSwitchTo(caller);
	for (int i = 0; fits && i < desc->natts; i++)
		fits = TupleDescAttr(desc, i)->atttypid ==
			   TupleDescAttr(target, list_nth_int(heap->read, i) - 1)->atttypid;
	if (!fits)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("the row given to upsert_action() is not the target's")));
	heap->read_desc = desc;
	heap->checked_typmod = HeapTupleHeaderGetTypMod(stored);
}

/* The stored row in the rule's shape, with NULL for what was not read. */
static HeapTuple
widen_stored_row(HeapFeed *heap, HeapTupleHeader stored)
{
	TupleDesc desc = heap->upsert->spec.rule->desc;
	HeapTupleData narrow = {.t_len = HeapTupleHeaderGetDatumLength(stored), .t_data = stored};
	Datum *values = palloc(sizeof(Datum) * 2 * desc->natts);
	bool *nulls = palloc(sizeof(bool) * 2 * desc->natts);
	ListCell *cell;

	if (heap->read_desc == NULL || HeapTupleHeaderGetTypMod(stored) != heap->checked_typmod)
		check_record_type(heap, stored);

	heap_deform_tuple(&narrow, heap->read_desc, values + desc->natts, nulls + desc->natts);
	memset(nulls, true, sizeof(bool) * desc->natts);
	foreach (cell, heap->read)
	{
		values[lfirst_int(cell) - 1] = values[desc->natts + foreach_current_index(cell)];
		nulls[lfirst_int(cell) - 1] = nulls[desc->natts + foreach_current_index(cell)];
	}
	return heap_form_tuple(desc, values, nulls);
}

/* What MERGE must do to turn 'stored', which may be NULL, into the result of the merge. */
static HmUpsertAction
action_for(const HmUpsert *upsert, HeapTuple stored, const HmRunningMerge *run)
{
	if (run->row == stored)
		return HM_UPSERT_IGNORE;
	if (stored == NULL)
		return HM_UPSERT_INSERT;
	if (run->row == NULL)
		return HM_UPSERT_DELETE;
	if (upsert->lacks_columns &&
		(run->was_deleted || (run->last_delete != NULL &&
							  hm_lines_up_after(upsert->spec.merger, run->last_delete, stored))))
		return HM_UPSERT_REPLACE;
	return HM_UPSERT_UPDATE;
}

/* An ordinary table keeps no marks: use those of this call's earlier writes, or else guess. */
static List *
marks_of(const HmUpsert *upsert, HeapTuple stored)
{
	if (upsert->marks != NULL && upsert->marks->known)
		return upsert->marks->before;
	return stored != NULL ? hm_marks_of_bare_row(upsert->spec.merger, stored) : NIL;
}

/*
 * The callback of upsert_action(): merge a key's records into the target's row, and leave the
 * result in feed->rows[0] for the statement to write.  May be called again for the same key.
 */
static HmUpsertAction
decide(HmUpsertFeed *feed, int row, HeapTupleHeader stored_columns)
{
	HeapFeed *heap = (HeapFeed *) feed;
	HmMerger *merger = heap->upsert->spec.merger;
	HmUpsertKey *key = &heap->upsert->keys[row - 1];
	HmUpsertMarks *marks = heap->upsert->marks;
	MemoryContext caller = MemoryContextSwitchTo(heap->key_context);
	HeapTuple stored;
	HmRunningMerge run;

	feed->rows[0] = NULL;
	MemoryContextReset(heap->key_context);
	stored = stored_columns != NULL ? widen_stored_row(heap, stored_columns) : NULL;
	run = hm_running_merge(merger, stored, marks_of(heap->upsert, stored));
	hm_buffer_read(heap->upsert->buffering, &key->records, hm_running_merge_add, &run);
	if (marks != NULL)
	{
		MemoryContextSwitchTo(marks->context);
		hm_free_marks(marks->after);
		marks->after = hm_copy_marks(run.marks);
	}

	key->action = action_for(heap->upsert, stored, &run);
	feed->rows[0] = run.row;
	heap->last_row = row;
	MemoryContextSwitchTo(caller);
	return key->action;
}

static bool
can_delete(const HmRule *rule)
{
	return hm_rule_has_deletes(rule) || rule->mode == HM_CUSTOM;
}

/*
 * Append "UPDATE SET ...", or return false if there is nothing to set.  Key columns are set too
 * unless equal values are identical: 1.0 and 1.00 are not.  With 'reset_lacking', columns that the
 * source lacks are set to their defaults.  An insert-only column changes only if the source has it,
 * and deletes its key first.
 */
static bool
append_assignments(StringInfo sql, const HmUpsert *upsert, bool reset_lacking)
{
	const HmRule *rule = upsert->spec.rule;
	const char *separator = "UPDATE SET ";

	for (int attnum = 1; attnum <= upsert->ncolumns; attnum++)
	{
		Form_pg_attribute column = TupleDescAttr(rule->desc, attnum - 1);
		bool lacking = hm_upsert_source_lacks(upsert, attnum);

		if (!hm_upsert_is_writable(upsert, attnum) || (lacking && !reset_lacking) ||
			(!lacking && column->attidentity == ATTRIBUTE_IDENTITY_ALWAYS) ||
			(hm_rule_is_insert_only(rule, attnum) && (lacking || !can_delete(rule))) ||
			(hm_rule_is_key(rule, attnum) &&
			 hm_equal_means_identical(column->atttypid, column->attcollation)))
			continue;
		appendStringInfo(sql, "%s%s = ", separator, hm_upsert_column_in_sql(upsert, attnum));
		if (lacking)
			appendStringInfoString(sql, "DEFAULT");
		else
			hm_upsert_append_value(sql, "0", attnum);
		separator = ", ";
	}
	return separator[0] == ',';
}

static void
append_insert(StringInfo sql, const HmUpsert *upsert)
{
	StringInfoData values;
	const char *separator = "";

	initStringInfo(&values);
	appendStringInfoString(sql, "INSERT (");
	for (int attnum = 1; attnum <= upsert->ncolumns; attnum++)
	{
		if (!hm_upsert_source_has(upsert, attnum))
			continue;
		appendStringInfo(sql, "%s%s", separator, hm_upsert_column_in_sql(upsert, attnum));
		appendStringInfoString(&values, separator);
		hm_upsert_append_value(&values, "0", attnum);
		separator = ", ";
	}
	appendStringInfo(sql, ") OVERRIDING SYSTEM VALUE VALUES (%s)", values.data);
}

static void
append_when(StringInfo sql, const char *match, const char *arguments, HmUpsertAction action)
{
	appendStringInfo(sql,
					 " WHEN %s AND hudimerge.upsert_action(%s) OPERATOR(pg_catalog.=) %d THEN ",
					 match, arguments, action);
}

/*
 * Build the MERGE.  The first WHEN MATCHED clause makes the decision for a row, and the later ones
 * pass NULLs to ask for that same decision.
 */
static char *
merge_statement(const HmUpsert *upsert, List *read)
{
	const HmRule *rule = upsert->spec.rule;
	StringInfoData sql;
	StringInfoData arguments;
	ListCell *cell;

	initStringInfo(&arguments);
	appendStringInfoString(&arguments, "s.n, ROW(");
	foreach (cell, read)
		appendStringInfo(&arguments, "%st.%s", foreach_current_index(cell) > 0 ? ", " : "",
						 hm_upsert_column_in_sql(upsert, (AttrNumber) lfirst_int(cell)));
	appendStringInfoChar(&arguments, ')');

	initStringInfo(&sql);
	appendStringInfoString(&sql, "MERGE INTO");
	hm_upsert_append_target(&sql, upsert);
	appendStringInfoString(&sql, " USING");
	hm_upsert_append_keys(&sql, upsert);
	hm_upsert_append_join(&sql, upsert);

	append_when(&sql, "MATCHED", arguments.data, HM_UPSERT_UPDATE);
	if (!append_assignments(&sql, upsert, false))
		appendStringInfoString(&sql, "DO NOTHING");

	if (can_delete(rule))
	{
		append_when(&sql, "MATCHED", "NULL, NULL", HM_UPSERT_DELETE);
		appendStringInfoString(&sql, "DELETE");
		if (upsert->lacks_columns)
		{
			append_when(&sql, "MATCHED", "NULL, NULL", HM_UPSERT_REPLACE);
			if (!append_assignments(&sql, upsert, true))
				appendStringInfoString(&sql, "DO NOTHING");
		}
	}

	append_when(&sql, "NOT MATCHED", "s.n, NULL", HM_UPSERT_INSERT);
	append_insert(&sql, upsert);
	return sql.data;
}

/*
 * Could another transaction have inserted the key?  With a merge_key, a record that also has the
 * primary key can meet that index first.
 */
static bool
violates_the_key(const HmRule *rule, const ErrorData *error)
{
	Oid index;
	HeapTuple tuple;
	bool result;

	if (error->sqlerrcode != ERRCODE_UNIQUE_VIOLATION || error->constraint_name == NULL ||
		error->schema_name == NULL)
		return false;
	index = get_relname_relid(error->constraint_name, get_namespace_oid(error->schema_name, true));
	tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	if (!HeapTupleIsValid(tuple))
		return false;
	result = ((Form_pg_index) GETSTRUCT(tuple))->indisprimary;
	ReleaseSysCache(tuple);
	return result || index == rule->key_index ||
		   (get_rel_relispartition(index) &&
			list_member_oid(get_partition_ancestors(index), rule->key_index));
}

static void
run_statement(void *arg)
{
	HeapFeed *heap = arg;

	/* Under row security the planner may not be free to probe the index, so let it choose. */
	hm_upsert_run(heap->upsert, heap->sql, &heap->feed, !heap->secured);
}

void
hm_upsert_into_heap(HmUpsert *upsert)
{
	HeapFeed heap = {.feed = {.rows = palloc0(sizeof(HeapTuple) * (upsert->nkeys + 1)),
							  .nrows = upsert->nkeys,
							  .decide = decide},
					 .upsert = upsert,
					 .read = columns_to_read(upsert),
					 .batch_context = CurrentMemoryContext};
	uint8 *attempts = palloc0(upsert->nkeys + 1);
	ErrorData *error;

	heap.sql = merge_statement(upsert, heap.read);
	heap.secured =
		check_enable_rls(RelationGetRelid(upsert->target), InvalidOid, true) == RLS_ENABLED;
	heap.key_context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	for (int i = 0; i < upsert->nkeys; i++)
		heap.feed.rows[i + 1] = upsert->keys[i].key;

	while ((error = hm_attempt(run_statement, &heap)) != NULL)
	{
		if (heap.feed.decision != HM_UPSERT_INSERT || !violates_the_key(upsert->spec.rule, error) ||
			++attempts[heap.last_row] == ATTEMPTS_PER_KEY ||
			(heap.secured && IsolationUsesXactSnapshot()))
			ReThrowError(error);
		if (IsolationUsesXactSnapshot())
			ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
							errmsg("could not serialize access due to concurrent insert"),
							error->detail != NULL ? errdetail_internal("%s", error->detail) : 0));
	}
}
