/*
 * shown_rows.c
 *	  Row security, the order of a partition's columns, and columns that are not stored.
 */
#include "postgres.h"

#include "access/tupconvert.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "api/shown_rows.h"
#include "write/policy.h"

struct HmShownRows
{
	HmPolicy *policy;
	MemoryContext scratch;
	TupleConversionMap *map; /* NULL if the columns are in the same places */
	TupleTableSlot *in_leaf;
	TupleTableSlot *in_named;
	FmgrInfo to_jsonb;

	/* By column of the named table; NULL if it has no virtual generated column */
	ExprState **virtuals;
	ExprContext *econtext;
};

static void
prepare_virtual_columns(HmShownRows *rows, Relation named)
{
#if PG_VERSION_NUM >= 180000
	TupleDesc desc = RelationGetDescr(named);

	if (desc->constr == NULL || !desc->constr->has_generated_virtual)
		return;
	rows->virtuals = palloc0(desc->natts * sizeof(ExprState *));
	rows->econtext = CreateStandaloneExprContext();
	rows->econtext->ecxt_scantuple = rows->in_named;
	for (int i = 0; i < desc->natts; i++)
		if (TupleDescAttr(desc, i)->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL)
			rows->virtuals[i] = ExecInitExpr(
				expression_planner((Expr *) build_generation_expression(named, i + 1)), NULL);
#endif
}

/* The descriptors are copies, so that the slots hold no reference and need no dropping. */
HmShownRows *
hm_shown_rows(Relation leaf, Relation named)
{
	HmShownRows *rows = palloc0(sizeof(HmShownRows));
	TupleDesc leaf_desc = CreateTupleDescCopyConstr(RelationGetDescr(leaf));
	TupleDesc named_desc = CreateTupleDescCopy(RelationGetDescr(named));
	Const *argument = makeNullConst(named->rd_rel->reltype, -1, InvalidOid);

	rows->policy = hm_policy_create(leaf, RelationGetRelid(named), GetUserId());
	rows->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge row", ALLOCSET_START_SMALL_SIZES);
	rows->map = convert_tuples_by_name(leaf_desc, named_desc);
	rows->in_leaf = MakeSingleTupleTableSlot(leaf_desc, &TTSOpsHeapTuple);
	rows->in_named = MakeSingleTupleTableSlot(named_desc, &TTSOpsVirtual);
	prepare_virtual_columns(rows, named);

	fmgr_info(F_TO_JSONB, &rows->to_jsonb);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID, list_make1(argument), InvalidOid,
											 InvalidOid, COERCE_EXPLICIT_CALL),
					   &rows->to_jsonb);
	return rows;
}

bool
hm_rows_may_be_hidden(const HmShownRows *rows)
{
	return rows->policy != NULL;
}

/* A policy or a virtual column may look at any other column. */
const bool *
hm_columns_to_read(const HmShownRows *rows, const Bitmapset *shown)
{
	bool *columns;

	if (bms_is_member(0, shown) || rows->policy != NULL || rows->virtuals != NULL)
		return NULL;
	columns = palloc0(rows->in_leaf->tts_tupleDescriptor->natts * sizeof(bool));
	for (int column = -1; (column = bms_next_member(shown, column)) >= 0;)
	{
		int in_leaf = rows->map != NULL ? rows->map->attrMap->attnums[column - 1] : column;

		Assert(in_leaf >= 1 && in_leaf <= rows->in_leaf->tts_tupleDescriptor->natts);
		columns[in_leaf - 1] = true;
	}
	return columns;
}

static bool
is_hidden(HmShownRows *rows, TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(rows->scratch);
	bool shown = hm_policy_shows_row(rows->policy, ExecCopySlotHeapTuple(slot));

	MemoryContextSwitchTo(caller);
	MemoryContextReset(rows->scratch);
	return !shown;
}

static TupleTableSlot *
with_virtual_columns(HmShownRows *rows, TupleTableSlot *slot)
{
	TupleTableSlot *full = slot == rows->in_named ? slot : ExecCopySlot(rows->in_named, slot);

	ResetExprContext(rows->econtext);
	for (int i = 0; i < full->tts_tupleDescriptor->natts; i++)
		if (rows->virtuals[i] != NULL)
			full->tts_values[i] =
				ExecEvalExprSwitchContext(rows->virtuals[i], rows->econtext, &full->tts_isnull[i]);
	return full;
}

TupleTableSlot *
hm_show_slot(HmShownRows *rows, TupleTableSlot *slot)
{
	if (rows->policy != NULL && is_hidden(rows, slot))
		return NULL;
	if (rows->map != NULL)
		slot = execute_attr_map_slot(rows->map->attrMap, slot, rows->in_named);
	return rows->virtuals != NULL ? with_virtual_columns(rows, slot) : slot;
}

TupleTableSlot *
hm_show_row(HmShownRows *rows, HeapTuple row)
{
	return hm_show_slot(rows, ExecStoreHeapTuple(row, rows->in_leaf, false));
}

Datum
hm_shown_as_datum(HmShownRows *rows, TupleTableSlot *shown)
{
	slot_getallattrs(shown);
	return HeapTupleGetDatum(
		heap_form_tuple(rows->in_named->tts_tupleDescriptor, shown->tts_values, shown->tts_isnull));
}

NullableDatum
hm_show_as_json(HmShownRows *rows, HeapTuple row)
{
	TupleTableSlot *slot = row != NULL ? hm_show_row(rows, row) : NULL;

	if (slot == NULL)
		return (NullableDatum){.isnull = true};
	return (NullableDatum){FunctionCall1(&rows->to_jsonb, hm_shown_as_datum(rows, slot))};
}

/*
 * Store the values, not the tuple: an old tuple lacks the columns added since, and the result's
 * descriptor has no missing values to supply them.
 */
void
hm_return_slot(ReturnSetInfo *result, TupleTableSlot *slot)
{
	if (slot == NULL)
		return;
	slot_getallattrs(slot);
	tuplestore_putvalues(result->setResult, result->setDesc, slot->tts_values, slot->tts_isnull);
}
