/*
 * shown_rows.c
 *	  Row security, and the order of a partition's columns.
 */
#include "postgres.h"

#include "access/tupconvert.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "api/shown_rows.h"
#include "table/policy.h"

struct HmShownRows
{
	HmPolicy *policy;
	MemoryContext scratch;
	TupleConversionMap *map; /* NULL if the columns are in the same places */
	TupleTableSlot *in_leaf;
	TupleTableSlot *in_named;
	FmgrInfo to_jsonb;
};

/* The descriptors are copies, so that the slots hold no reference and need no dropping. */
HmShownRows *
hm_shown_rows(Relation leaf, Relation named)
{
	HmShownRows *rows = palloc(sizeof(HmShownRows));
	TupleDesc leaf_desc = CreateTupleDescCopyConstr(RelationGetDescr(leaf));
	TupleDesc named_desc = CreateTupleDescCopy(RelationGetDescr(named));
	Const *argument = makeNullConst(named->rd_rel->reltype, -1, InvalidOid);

	rows->policy = hm_policy_create(leaf, RelationGetRelid(named), GetUserId());
	rows->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge row", ALLOCSET_START_SMALL_SIZES);
	rows->map = convert_tuples_by_name(leaf_desc, named_desc);
	rows->in_leaf = MakeSingleTupleTableSlot(leaf_desc, &TTSOpsHeapTuple);
	rows->in_named = MakeSingleTupleTableSlot(named_desc, &TTSOpsVirtual);

	fmgr_info(F_TO_JSONB, &rows->to_jsonb);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID, list_make1(argument), InvalidOid,
											 InvalidOid, COERCE_EXPLICIT_CALL),
					   &rows->to_jsonb);
	return rows;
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

TupleTableSlot *
hm_show_slot(HmShownRows *rows, TupleTableSlot *slot)
{
	if (rows->policy != NULL && is_hidden(rows, slot))
		return NULL;
	return rows->map != NULL ? execute_attr_map_slot(rows->map->attrMap, slot, rows->in_named)
							 : slot;
}

TupleTableSlot *
hm_show_row(HmShownRows *rows, HeapTuple row)
{
	return hm_show_slot(rows, ExecStoreHeapTuple(row, rows->in_leaf, false));
}

NullableDatum
hm_show_as_json(HmShownRows *rows, HeapTuple row)
{
	TupleTableSlot *slot = row != NULL ? hm_show_row(rows, row) : NULL;

	if (slot == NULL)
		return (NullableDatum){.isnull = true};
	slot_getallattrs(slot);
	row = heap_form_tuple(rows->in_named->tts_tupleDescriptor, slot->tts_values, slot->tts_isnull);
	return (NullableDatum){FunctionCall1(&rows->to_jsonb, HeapTupleGetDatum(row))};
}

/* By its values: an old tuple lacks the columns added since, and the result has no defaults. */
void
hm_return_slot(ReturnSetInfo *result, TupleTableSlot *slot)
{
	if (slot == NULL)
		return;
	slot_getallattrs(slot);
	tuplestore_putvalues(result->setResult, result->setDesc, slot->tts_values, slot->tts_isnull);
}
