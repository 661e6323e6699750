/*
 * precombine_relation.c
 *	  precombine(): one merged row for each key of a table or view.
 */
#include "postgres.h"

#include "access/relation.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "staging/running_merge.h"
#include "staging/source.h"
#include "util/relation.h"

PG_FUNCTION_INFO_V1(hm_precombine_relation);

/* Open the table or view that has this row type, under AccessShareLock, or raise an error. */
static Relation
relation_of_type(Oid type)
{
	Oid relid = get_typ_typrelid(type);

	if (!OidIsValid(relid) || get_rel_relkind(relid) == RELKIND_COMPOSITE_TYPE)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("type %s is not the row type of a table or view", format_type_be(type)),
				 errhint("Name the relation as in precombine(NULL::staging, options).")));
	return hm_open_named_relation(relid, AccessShareLock);
}

/* Read the relation as a source for its own columns.  Raises an error if the rule has no key. */
static HmSource *
open_source(Relation rel, const HmRule *rule, HmMerger *merger)
{
	HmSourceSpec spec = {.rel = rel,
						 .rule = rule,
						 .merger = merger,
						 .from = palloc0(sizeof(AttrNumber) * rule->desc->natts),
						 .arrival = rule->arrival_column,
						 .read_only = true};

	if (rule->nkeys == 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("relation \"%s\" has no primary key to precombine by",
							   RelationGetRelationName(rel)),
						errhint("Name the key's columns in the option \"primary_key\".")));

	for (int i = 0; i < rule->desc->natts; i++)
		if (!TupleDescAttr(rule->desc, i)->attisdropped)
			spec.from[i] = (AttrNumber) (i + 1);
	return hm_source_open(&spec);
}

/*
 * Merge one key's records, and add the result to the output.  A key that ends up deleted yields a
 * delete event: its own, or, if a merge function deleted it, its last record marked as one.  If the
 * rule has no column to mark a delete with, such a key yields nothing.
 */
static void
emit_key(Tuplestorestate *result, const HmRule *rule, HmMerger *merger, HmSource *source,
		 HmRecordBuffer *records)
{
	Datum *values = palloc(sizeof(Datum) * rule->desc->natts);
	bool *nulls = palloc(sizeof(bool) * rule->desc->natts);
	HmRunningMerge run = hm_running_merge(merger, NULL, NIL);
	HmRecord last = records->records[records->nrecords - 1];

	last.tuple = rule->mode == HM_CUSTOM ? heap_copytuple(last.tuple) : NULL;
	hm_buffer_read(hm_source_buffering(source), records, hm_running_merge_add, &run);

	if (run.row != NULL)
		heap_deform_tuple(run.row, rule->desc, values, nulls);
	else if (rule->mode != HM_CUSTOM || last.is_delete)
		heap_deform_tuple(run.last_delete, rule->desc, values, nulls);
	else if (hm_rule_has_deletes(rule))
	{
		bool by_value = rule->delete_column != InvalidAttrNumber;
		AttrNumber flag = by_value ? rule->delete_column : rule->is_deleted_column;

		heap_deform_tuple(last.tuple, rule->desc, values, nulls);
		values[flag - 1] = by_value ? rule->delete_value : BoolGetDatum(true);
		nulls[flag - 1] = false;
	}
	else
		return;
	tuplestore_putvalues(result, rule->desc, values, nulls);
}

/* SQL function precombine().  The first argument matters only for its type, the relation's. */
Datum
hm_precombine_relation(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Relation rel = relation_of_type(get_fn_expr_argtype(fcinfo->flinfo, 0));
	HmRule *rule;
	HmMerger *merger;
	HmSource *source;
	MemoryContext scratch;
	MemoryContext caller;

	if (PG_ARGISNULL(1))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("options must not be null")));
	InitMaterializedSRF(fcinfo, 0);
	rule = hm_rule_from_options(PG_GETARG_JSONB_P(1), RelationGetDescr(rel), RelationGetRelid(rel));
	merger = hm_merger_create_for_caller(rule);
	source = open_source(rel, rule, merger);

	scratch = AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	for (;;)
	{
		HmRecordBuffer records = {0};

		if (!hm_source_next_key(source, &records))
			break;
		emit_key(result->setResult, rule, merger, source, &records);
		hm_buffer_clear(&records);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);

	hm_source_close(source);
	relation_close(rel, NoLock);
	return (Datum) 0;
}
