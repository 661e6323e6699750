/*
 * create_as.c
 *	  Merging the rows of CREATE TABLE AS.
 *
 * PostgreSQL runs the query and fills the table before it can be given a key, and an event trigger
 * cannot run the query itself, for want of its parameters.  So the rows are taken out again and
 * sent as records, in the order in which the query gave them.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/spi.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

#include "ddl/create_as.h"

struct HmLoadedRows
{
	Tuplestorestate *store;
	TupleDesc desc;
};

#define ROWS_NAME "loaded_rows"

/*
 * Run a statement through SPI, with 'rows' visible as ROWS_NAME.  'format' has a %s for the table.
 */
static void
run_on_table(const char *format, Oid relid, HmLoadedRows *rows)
{
	const char *table = quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
												   get_rel_name(relid));
	EphemeralNamedRelationData named = {.md = {.name = ROWS_NAME,
											   .tupdesc = rows->desc,
											   .enrtype = ENR_NAMED_TUPLESTORE,
											   .enrtuples = tuplestore_tuple_count(rows->store)},
										.reldata = rows->store};

	if (SPI_connect() != SPI_OK_CONNECT || SPI_register_relation(&named) != SPI_OK_REL_REGISTER ||
		SPI_execute(psprintf(format, table), false, 0) < 0 || SPI_finish() != SPI_OK_FINISH)
		elog(ERROR, "could not load table %s", table);
}

/*
 * Copy the table's rows in physical order, with TOAST values inline, since TRUNCATE removes those.
 */
static void
copy_rows(Relation rel, HmLoadedRows *rows)
{
	MemoryContext per_row =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge load", ALLOCSET_DEFAULT_SIZES);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan;

	PushCopiedSnapshot(GetActiveSnapshot());
	UpdateActiveSnapshotCommandId();
	scan = table_beginscan_strat(rel, GetActiveSnapshot(), 0, NULL, true, false);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(per_row);

		CHECK_FOR_INTERRUPTS();
		tuplestore_puttuple(rows->store,
							toast_flatten_tuple(ExecCopySlotHeapTuple(slot), rows->desc));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_row);
	}
	table_endscan(scan);
	PopActiveSnapshot();
	ExecDropSingleTupleTableSlot(slot);
	MemoryContextDelete(per_row);
}

HmLoadedRows *
hm_take_loaded_rows(Oid relid)
{
	Relation rel = relation_open(relid, NoLock);
	HmLoadedRows *rows = palloc(sizeof(HmLoadedRows));

	rows->store = tuplestore_begin_heap(false, false, work_mem);
	rows->desc = CreateTupleDescCopy(RelationGetDescr(rel));
	copy_rows(rel, rows);
	relation_close(rel, NoLock);

	run_on_table("TRUNCATE %s", relid, rows);
	return rows;
}

void
hm_send_loaded_rows(Oid relid, HmLoadedRows *rows)
{
	run_on_table("INSERT INTO %s SELECT * FROM " ROWS_NAME, relid, rows);
	tuplestore_end(rows->store);
}
