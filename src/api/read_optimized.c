/*
 * read_optimized.c
 *	  hudimerge.read_optimized()
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tupconvert.h"
#include "catalog/pg_inherits.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "api/named_table.h"
#include "table/batch.h"
#include "table/policy.h"

static void
read_base(Relation leaf, Relation named, ReturnSetInfo *result)
{
	MemoryContext per_row =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge row", ALLOCSET_DEFAULT_SIZES);
	HmPolicy *policy = hm_policy_create(leaf, RelationGetRelid(named), GetUserId());
	TupleConversionMap *map =
		convert_tuples_by_name(RelationGetDescr(leaf), RelationGetDescr(named));
	TupleTableSlot *slot = table_slot_create(leaf, NULL);
	TupleTableSlot *converted = MakeSingleTupleTableSlot(RelationGetDescr(named), &TTSOpsVirtual);
	TableScanDesc scan;

	if (!hm_table_defers(hm_table_get(leaf)))
		hm_batches_flush_for_read(RelationGetRelid(leaf), GetActiveSnapshot());
	scan = heap_beginscan(leaf, GetActiveSnapshot(), 0, NULL, NULL,
						  SO_TYPE_SEQSCAN | SO_ALLOW_STRAT | SO_ALLOW_PAGEMODE);
	while (heap_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(per_row);
		TupleTableSlot *row =
			map != NULL ? execute_attr_map_slot(map->attrMap, slot, converted) : slot;

		CHECK_FOR_INTERRUPTS();

		/* By its values: an old tuple lacks the columns added since, and the result has no
		 * defaults. */
		slot_getallattrs(row);
		if (policy == NULL ||
			hm_policy_shows_row(policy, ExecFetchSlotHeapTuple(slot, false, NULL)))
			tuplestore_putvalues(result->setResult, result->setDesc, row->tts_values,
								 row->tts_isnull);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_row);
	}
	heap_endscan(scan);
	ExecDropSingleTupleTableSlot(converted);
	ExecDropSingleTupleTableSlot(slot);
	MemoryContextDelete(per_row);
}

static void
refuse_foreign_partitions(Relation rel)
{
	ListCell *cell;

	foreach (cell, find_all_inheritors(RelationGetRelid(rel), AccessShareLock, NULL))
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("cannot read the base of foreign table \"%s\"",
								   get_rel_name(lfirst_oid(cell)))));
}

PG_FUNCTION_INFO_V1(hm_sql_read_optimized);

Datum
hm_sql_read_optimized(PG_FUNCTION_ARGS)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, 0);
	Oid relid = get_typ_typrelid(type);
	Relation rel;
	List *leaves;
	ListCell *cell;

	if (!OidIsValid(relid))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("type %s is not the row type of a table", format_type_be(type)),
						errhint("Call it as read_optimized(NULL::table_name).")));
	if (!hm_may_select_every_column(relid))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(relid));
	rel = hm_open_named_table(relid, AccessShareLock);
	refuse_foreign_partitions(rel);

	InitMaterializedSRF(fcinfo, 0);
	leaves = hm_open_leaves(rel, AccessShareLock);
	foreach (cell, leaves)
		read_base(lfirst(cell), rel, (ReturnSetInfo *) fcinfo->resultinfo);
	hm_close_leaves(leaves);
	table_close(rel, NoLock);
	return (Datum) 0;
}
