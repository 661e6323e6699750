/*
 * read_optimized.c
 *	  hudimerge.read_optimized()
 */
#include "postgres.h"

#include "access/heapam.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "api/named_table.h"
#include "api/shown_rows.h"
#include "citus/forward.h"
#include "read/state_scan.h"

static void
read_states(Relation leaf, HmShownRows *rows, ReturnSetInfo *result)
{
	TupleTableSlot *slot;
	HmStateScan *states;
	HmReader reader;

	if (!hm_reader_open(&reader, leaf, GetActiveSnapshot()))
		return;
	states = hm_state_scan_begin(&reader, NULL, NULL);
	while ((slot = hm_state_scan_next(states)) != NULL)
		hm_return_slot(result, hm_show_slot(rows, slot));
	hm_state_scan_end(states);
	hm_reader_close(&reader);
}

/* Return the leaf's base rows.  heap_beginscan() is called directly, so nothing is merged. */
static void
read_base(Relation leaf, Relation named, ReturnSetInfo *result)
{
	HmShownRows *rows = hm_shown_rows(leaf, named);
	TupleTableSlot *slot = table_slot_create(leaf, NULL);
	TableScanDesc scan;

	scan = heap_beginscan(leaf, GetActiveSnapshot(), 0, NULL, NULL,
						  SO_TYPE_SEQSCAN | SO_ALLOW_STRAT | SO_ALLOW_PAGEMODE);
	while (heap_getnextslot(scan, ForwardScanDirection, slot))
	{
		CHECK_FOR_INTERRUPTS();
		hm_return_slot(result, hm_show_slot(rows, slot));
	}
	heap_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	read_states(leaf, rows, result);
}

PG_FUNCTION_INFO_V1(hm_sql_read_optimized);

Datum
hm_sql_read_optimized(PG_FUNCTION_ARGS)
{
	Relation rel =
		hm_open_table_to_read(hm_table_of_row_type(get_fn_expr_argtype(fcinfo->flinfo, 0)));
	List *leaves;
	ListCell *cell;

	if (hm_is_sharded(RelationGetRelid(rel)))
		return hm_forward(fcinfo, rel);
	leaves = hm_open_leaves(rel, AccessShareLock);
	InitMaterializedSRF(fcinfo, 0);
	foreach (cell, leaves)
		read_base(lfirst(cell), rel, (ReturnSetInfo *) fcinfo->resultinfo);
	hm_close_leaves(leaves);
	table_close(rel, NoLock);
	return (Datum) 0;
}
