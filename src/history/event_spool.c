/*
 * event_spool.c
 *	  A tuplestore of packed events.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/tuplestore.h"

#include "history/event_spool.h"
#include "history/events.h"
#include "table/cache.h"
#include "util/sort.h"

enum
{
	SPOOL_LEAF,
	SPOOL_EVENT,
	SPOOL_COLUMNS
};

struct HmEventSpool
{
	List *leaves;
	Tuplestorestate *rows;
	TupleTableSlot *slot;
	StringInfoData packed;
};

HmEventSpool *
hm_event_spool_begin(List *leaves)
{
	HmEventSpool *spool = palloc(sizeof(HmEventSpool));

	spool->leaves = leaves;
	spool->rows = tuplestore_begin_heap(false, false, work_mem);
	spool->slot = MakeSingleTupleTableSlot(
		hm_sort_desc(NULL, SPOOL_COLUMNS, (Oid[]){INT4OID, BYTEAOID}), &TTSOpsMinimalTuple);
	initStringInfo(&spool->packed);
	return spool;
}

static const HmStore *
store_of(const HmEventSpool *spool, int leaf)
{
	return hm_table_get(list_nth(spool->leaves, leaf))->store;
}

void
hm_event_spool_put(HmEventSpool *spool, int leaf, const HmEvent *event)
{
	Datum packed = hm_pack_event(&spool->packed, store_of(spool, leaf), event);

	tuplestore_putvalues(spool->rows, spool->slot->tts_tupleDescriptor,
						 (Datum[]){Int32GetDatum(leaf), packed}, (bool[]){false, false});
}

int
hm_event_spool_next(HmEventSpool *spool, HmEvent *event)
{
	int leaf;

	CHECK_FOR_INTERRUPTS();
	if (!tuplestore_gettupleslot(spool->rows, true, false, spool->slot))
		return -1;
	slot_getallattrs(spool->slot);
	leaf = DatumGetInt32(spool->slot->tts_values[SPOOL_LEAF]);
	hm_unpack_event(spool->slot->tts_values[SPOOL_EVENT], store_of(spool, leaf), event);

	/* A tuple that was read from disk is in the caller's memory context, which may be reset. */
	ExecClearTuple(spool->slot);
	return leaf;
}

void
hm_event_spool_clear(HmEventSpool *spool)
{
	tuplestore_clear(spool->rows);
}

void
hm_event_spool_end(HmEventSpool *spool)
{
	ExecDropSingleTupleTableSlot(spool->slot);
	tuplestore_end(spool->rows);
	pfree(spool->packed.data);
	pfree(spool);
}
