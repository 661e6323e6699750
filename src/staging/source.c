/*
 * source.c
 *	  Reading a staging relation in key order.
 *
 * A plain SELECT does the reading, so rights and row security are PostgreSQL's own.  Its rows are
 * cast and sorted here, by key, then arrival, then position in the input.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "staging/source.h"
#include "storage/rejected.h"
#include "util/attempt.h"
#include "util/relation.h"
#include "util/setting.h"
#include "util/to_jsonb.h"

struct HmSource
{
	DestReceiver receiver; /* first, so that it can stand for the whole */
	HmSourceSpec spec;
	HmBuffering buffering;
	List *selected; /* the source's attnums, in the order of the SELECT list */

	/* A sorted row has the rule's columns, then those of these that are not among them. */
	TupleDesc desc;
	AttrNumber arrival;
	AttrNumber delete_flag;
	AttrNumber position;
	AttrNumber original; /* the row as it was selected, if it may be rejected */

	TupleDesc selected_desc; /* blessed, for those */
	int64 nrejected;

	ExprContext *econtext;
	ProjectionInfo *projection;
	int64 nrows;
	Tuplesortstate *sort;
	SortSupport key_order;
	TupleTableSlot *next; /* the first sorted row that has not been handed out */
};

static Form_pg_attribute
source_column(const HmSource *source, AttrNumber attnum)
{
	return TupleDescAttr(RelationGetDescr(source->spec.rel), attnum - 1);
}

/* Add a source column to the SELECT list, unless it is there, and return a Var for it. */
static Node *
select_column(HmSource *source, AttrNumber attnum)
{
	Form_pg_attribute column = source_column(source, attnum);
	AttrNumber place = 1;

	source->selected = list_append_unique_int(source->selected, attnum);
	while (list_nth_int(source->selected, place - 1) != attnum)
		place++;
	return (Node *) makeVar(1, place, column->atttypid, column->atttypmod, column->attcollation, 0);
}

/* A rejected record shows the unused columns too, where the user may read them. */
static void
select_readable_columns(HmSource *source)
{
	Oid relid = RelationGetRelid(source->spec.rel);
	bool all = pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK;

	for (AttrNumber attnum = 1; attnum <= RelationGetNumberOfAttributes(source->spec.rel); attnum++)
		if (!source_column(source, attnum)->attisdropped &&
			(all || pg_attribute_aclcheck(relid, attnum, GetUserId(), ACL_SELECT) == ACLCHECK_OK))
			source->selected = list_append_unique_int(source->selected, attnum);
}

static Node *
coerce(Node *value, Oid type, int32 typmod, CoercionContext context)
{
	return coerce_to_target_type(NULL, value, exprType(value), type, typmod, context,
								 COERCE_IMPLICIT_CAST, -1);
}

/*
 * Cast a value to a column's type, or raise an error if there is no cast.  An explicit cast is
 * accepted, but the length is applied as in an assignment, which refuses to truncate a string.  For
 * a domain the cast is to the base type: a delete event need not satisfy the domain, so that is
 * checked only when a row is written.
 */
static Node *
cast_to_column(Node *value, Form_pg_attribute column)
{
	int32 typmod = column->atttypmod;
	Oid type = getBaseTypeAndTypmod(column->atttypid, &typmod);
	Node *cast = coerce(value, type, typmod, COERCION_ASSIGNMENT);

	if (cast == NULL && (cast = coerce(value, type, -1, COERCION_EXPLICIT)) != NULL)
		cast = coerce(cast, type, typmod, COERCION_ASSIGNMENT);
	if (cast == NULL)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("column \"%s\" is of type %s in the target but %s in the source",
							   NameStr(column->attname), format_type_be(column->atttypid),
							   format_type_be(exprType(value))),
						errhint("Convert it in a view, and give that as the source.")));
	assign_expr_collations(NULL, cast);
	return (Node *) expression_planner((Expr *) cast);
}

/* Append an expression to the sorted row's columns, and return its column number. */
static AttrNumber
add_column(List **targets, Node *value)
{
	AttrNumber attnum = (AttrNumber) (list_length(*targets) + 1);

	if (attnum > MaxTupleAttributeNumber)
		ereport(ERROR, (errcode(ERRCODE_TOO_MANY_COLUMNS),
						errmsg("the source and the target have too many columns between them")));
	*targets = lappend(*targets, makeTargetEntry((Expr *) value, attnum, NULL, false));
	return attnum;
}

/*
 * Is the arrival column to be sorted after its cast to the target's column?  A cast can round
 * values or change their order, so only if it does nothing, or the source's is a string or has no
 * order.
 */
static bool
sorts_as_target(Form_pg_attribute from, Form_pg_attribute to)
{
	return (from->atttypid == to->atttypid && from->atttypmod == to->atttypmod) ||
		   TypeCategory(from->atttypid) == TYPCATEGORY_STRING ||
		   !OidIsValid(lookup_type_cache(from->atttypid, TYPECACHE_LT_OPR)->lt_opr);
}

/*
 * Decide what to SELECT, and build the projection from that to a sorted row.  The position and the
 * original are left NULL for receive_row() to fill in.
 */
static void
prepare_projection(HmSource *source)
{
	const HmSourceSpec *spec = &source->spec;
	TupleDesc desc = spec->rule->desc;
	List *targets = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		if (spec->from[i] == InvalidAttrNumber)
		{
			add_column(&targets, (Node *) makeNullConst(INT4OID, -1, InvalidOid));
			continue;
		}
		add_column(&targets,
				   cast_to_column(select_column(source, spec->from[i]), TupleDescAttr(desc, i)));
		if (spec->from[i] == spec->arrival &&
			sorts_as_target(source_column(source, spec->arrival), TupleDescAttr(desc, i)))
			source->arrival = (AttrNumber) (i + 1);
	}

	if (spec->arrival != InvalidAttrNumber && source->arrival == InvalidAttrNumber)
		source->arrival = add_column(&targets, select_column(source, spec->arrival));
	if (spec->delete_flag != InvalidAttrNumber)
		source->delete_flag = add_column(&targets, select_column(source, spec->delete_flag));
	source->position = add_column(&targets, (Node *) makeNullConst(INT8OID, -1, InvalidOid));
	if (OidIsValid(spec->rejects_for))
	{
		select_readable_columns(source);
		source->original = add_column(&targets, (Node *) makeNullConst(RECORDOID, -1, InvalidOid));
	}

	source->desc = ExecTypeFromTL(targets);
	source->econtext = CreateStandaloneExprContext();
	source->projection =
		ExecBuildProjectionInfo(targets, source->econtext,
								MakeSingleTupleTableSlot(source->desc, &TTSOpsVirtual), NULL, NULL);
}

/* Start a sort by key, then arrival, then position in the input. */
static void
begin_sort(HmSource *source)
{
	const HmRule *rule = source->spec.rule;
	AttrNumber columns[INDEX_MAX_KEYS + 2];
	Oid operators[INDEX_MAX_KEYS + 2];
	Oid collations[INDEX_MAX_KEYS + 2];
	bool nulls_first[INDEX_MAX_KEYS + 2] = {0};
	int count = rule->nkeys;

	memcpy(columns, rule->key, sizeof(AttrNumber) * count);
	if (source->arrival != InvalidAttrNumber)
		columns[count++] = source->arrival;
	columns[count++] = source->position;

	source->key_order = palloc0(sizeof(SortSupportData) * count);
	for (int i = 0; i < count; i++)
	{
		TupleDesc desc = columns[i] <= rule->desc->natts ? rule->desc : source->desc;
		Form_pg_attribute column = TupleDescAttr(desc, columns[i] - 1);

		hm_prepare_sort(&source->key_order[i], column->atttypid, column->attcollation, false);
		operators[i] = lookup_type_cache(column->atttypid, TYPECACHE_LT_OPR)->lt_opr;
		collations[i] = column->attcollation;
	}
	source->sort = tuplesort_begin_heap(source->desc, count, columns, operators, collations,
										nulls_first, work_mem, NULL, TUPLESORT_NONE);
}

/*
 * Make a record of a sorted row, and check it unless 'as_sent'.  With 'as_sent' the target must
 * recognize a delete event from the row alone, so one that only the source's flag marks is an
 * error.
 */
static HmRecord
make_record(HmSource *source, HeapTuple tuple)
{
	const HmSourceSpec *spec = &source->spec;
	bool flagged = false;

	if (source->delete_flag != InvalidAttrNumber)
	{
		bool isnull;
		Datum flag = heap_getattr(tuple, source->delete_flag, source->desc, &isnull);

		flagged = !isnull && DatumGetBool(flag);
	}
	if (!spec->as_sent)
		return hm_record_accept(spec->merger, tuple, flagged);

	if (flagged && !hm_is_delete_event(spec->merger, tuple))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_COLUMN),
				 errmsg("the source has a delete event, but the target has no column \"%s\"",
						NameStr(source_column(source, spec->delete_flag)->attname)),
				 errhint("Add the column, or send such rows with hudimerge.delete_event().")));
	return (HmRecord){.tuple = tuple, .is_delete = hm_is_delete_event(spec->merger, tuple)};
}

/* Cast the selected row into the projection's slot. */
static void
cast_row(HmSource *source)
{
	TupleTableSlot *row = ExecProject(source->projection);

	if (source->arrival != InvalidAttrNumber)
		hm_check_arrival(row->tts_isnull[source->arrival - 1],
						 NameStr(source_column(source, source->spec.arrival)->attname));
}

/* The same, and raise now whatever make_record() would raise after the sort. */
static void
cast_and_check_row(void *arg)
{
	HmSource *source = arg;

	cast_row(source);
	if (!source->spec.as_sent)
		(void) make_record(source, ExecCopySlotHeapTuple(source->projection->pi_state.resultslot));
}

static void
reject_original(HmSource *source, Datum original, const ErrorData *error)
{
	hm_reject_record(source->spec.rejects_for, hm_bad_row_to_jsonb(original), error);
	source->nrejected++;
}

/* cast_row(), which also keeps the original.  Returns false if the row was set aside instead. */
static bool
cast_or_reject_row(HmSource *source, TupleTableSlot *selected)
{
	MemoryContext caller = MemoryContextSwitchTo(source->econtext->ecxt_per_tuple_memory);
	TupleTableSlot *row = source->projection->pi_state.resultslot;
	ErrorData *error;
	Datum original;

	slot_getallattrs(selected);
	original = HeapTupleGetDatum(
		heap_form_tuple(source->selected_desc, selected->tts_values, selected->tts_isnull));
	error = hm_attempt(cast_and_check_row, source);
	if (error == NULL)
	{
		row->tts_values[source->original - 1] = original;
		row->tts_isnull[source->original - 1] = false;
	}
	else if (hm_error_rejects_record(error))
		reject_original(source, original, error);
	else
		ReThrowError(error);
	MemoryContextSwitchTo(caller);
	return error == NULL;
}

/* DestReceiver callback: cast one row of the SELECT, number it, and put it into the sort. */
static bool
receive_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	HmSource *source = (HmSource *) receiver;
	TupleTableSlot *row = source->projection->pi_state.resultslot;

	ResetExprContext(source->econtext);
	source->econtext->ecxt_scantuple = slot;
	if (source->original == InvalidAttrNumber)
		cast_row(source);
	else if (!cast_or_reject_row(source, slot))
		return true;

	row->tts_values[source->position - 1] = Int64GetDatum(source->nrows++);
	row->tts_isnull[source->position - 1] = false;
	tuplesort_puttupleslot(source->sort, row);
	return true;
}

static void
start_receiving(DestReceiver *receiver, int operation, TupleDesc desc)
{
	HmSource *source = (HmSource *) receiver;

	if (source->original != InvalidAttrNumber)
		source->selected_desc = BlessTupleDesc(CreateTupleDescCopy(desc));
}

static void
stop_receiving(DestReceiver *receiver)
{
}

/* Run the SELECT through SPI, as the current user, and feed its rows to the sort. */
static void
read_relation(HmSource *source)
{
	SPIExecuteOptions options = {.read_only = source->spec.read_only, .dest = &source->receiver};
	StringInfoData query;
	int nest_level = NewGUCNestLevel();
	ListCell *cell;

	initStringInfo(&query);
	foreach (cell, source->selected)
		appendStringInfo(
			&query, "%s%s", foreach_current_index(cell) == 0 ? "SELECT " : ", ",
			quote_identifier(NameStr(source_column(source, lfirst_int(cell))->attname)));
	appendStringInfo(&query, " FROM %s", hm_relation_in_sql(source->spec.rel));

	/* Input order breaks ties, so make it the table's physical order, from its first page. */
	hm_set_for_now("synchronize_seqscans", "off");
	if (source->spec.rel->rd_rel->relkind != RELKIND_VIEW)
	{
		hm_set_for_now("enable_seqscan", "on");
		hm_set_for_now("enable_indexscan", "off");
		hm_set_for_now("enable_indexonlyscan", "off");
	}

	/*
	 * A parallel query would shuffle a table's rows, and could neither run subtransactions nor
	 * store rejected records.
	 */
	if (source->spec.rel->rd_rel->relkind != RELKIND_VIEW || OidIsValid(source->spec.rejects_for))
		hm_set_for_now("max_parallel_workers_per_gather", "0");

	source->receiver = (DestReceiver){receive_row, start_receiving, stop_receiving, stop_receiving,
									  DestTuplestore};
	SPI_connect();
	if (SPI_execute_extended(query.data, &options) != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", query.data);
	SPI_finish();
	AtEOXact_GUC(true, nest_level);
}

static void
advance(HmSource *source)
{
	(void) tuplesort_gettupleslot(source->sort, true, false, source->next, NULL);
}

HmSource *
hm_source_open(const HmSourceSpec *spec)
{
	HmSource *source = palloc0(sizeof(HmSource));

	source->spec = *spec;
	source->buffering =
		(HmBuffering){.merger = spec->merger,
					  .desc = spec->rule->desc,
					  .precombine = !spec->as_sent && !OidIsValid(spec->rejects_for),
					  .spill = true};
	hm_buffering_prepare(&source->buffering);

	prepare_projection(source);
	begin_sort(source);
	read_relation(source);
	tuplesort_performsort(source->sort);
	source->next = MakeSingleTupleTableSlot(source->desc, &TTSOpsMinimalTuple);
	advance(source);
	return source;
}

/* Is there a next sorted row, and does it have this tuple's key?  NULLs count as equal. */
static bool
next_has_key_of(HmSource *source, HeapTuple tuple)
{
	const HmRule *rule = source->spec.rule;

	if (TTS_EMPTY(source->next))
		return false;
	for (int i = 0; i < rule->nkeys; i++)
	{
		bool a_null;
		bool b_null;
		Datum a = heap_getattr(tuple, rule->key[i], source->desc, &a_null);
		Datum b = slot_getattr(source->next, rule->key[i], &b_null);

		if (ApplySortComparator(a, a_null, b, b_null, &source->key_order[i]) != 0)
			return false;
	}
	return true;
}

bool
hm_source_next_key(HmSource *source, HmRecordBuffer *buffer)
{
	bool more = !TTS_EMPTY(source->next);

	if (!more)
		return false;
	while (more)
	{
		HeapTuple tuple = ExecCopySlotHeapTuple(source->next);
		MemoryContext caller = MemoryContextSwitchTo(source->econtext->ecxt_per_tuple_memory);
		HmRecord record = make_record(source, tuple);

		CHECK_FOR_INTERRUPTS();
		advance(source);
		more = next_has_key_of(source, tuple);
		MemoryContextSwitchTo(caller);
		ResetExprContext(source->econtext);
		hm_buffer_add(&source->buffering, buffer, record);
	}
	return true;
}

HmBuffering *
hm_source_buffering(HmSource *source)
{
	return &source->buffering;
}

void
hm_source_reject(HmSource *source, HeapTuple record, const ErrorData *error)
{
	bool isnull;

	Assert(source->original != InvalidAttrNumber);
	reject_original(source, heap_getattr(record, source->original, source->desc, &isnull), error);
}

int64
hm_source_rejected(const HmSource *source)
{
	return source->nrejected;
}

void
hm_source_close(HmSource *source)
{
	ExecDropSingleTupleTableSlot(source->next);
	tuplesort_end(source->sort);
	FreeExprContext(source->econtext, true);
}
