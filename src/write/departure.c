/*
 * departure.c
 *	  Keeping the last row that left a partition.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/memutils.h"

#include "merge/ordering.h"
#include "table/cache.h"
#include "table/xact.h"
#include "write/convert.h"
#include "write/departure.h"

typedef struct HmDeparture
{
	const HmTable *table;
	HeapTuple row;
	CommandId cid;
} HmDeparture;

static bool
guards_order(const HmRule *rule)
{
	return rule->key_is_global && rule->mode == HM_EVENT_TIME &&
		   rule->on_stale_update != HM_STALE_APPLY;
}

static void
forget_departure(void)
{
	HmDeparture *departure = hm_xact()->departure;

	hm_xact()->departure = NULL;
	if (departure == NULL)
		return;
	heap_freetuple(departure->row);
	pfree(departure);
}

void
hm_note_departure(const HmTable *table, HeapTuple row, CommandId cid)
{
	MemoryContext caller;
	HmDeparture *departure;

	if (!guards_order(table->rule))
		return;
	forget_departure();
	caller = MemoryContextSwitchTo(TopTransactionContext);
	departure = palloc(sizeof(HmDeparture));
	*departure = (HmDeparture){table, heap_copytuple(row), cid};
	hm_xact()->departure = departure;
	MemoryContextSwitchTo(caller);
}

void
hm_report_stale_update(Relation rel)
{
	ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
			errmsg("update would lower the ordering value of a row in table \"%s\"",
				   RelationGetRelationName(rel)),
			errdetail("The table has on_stale_update = 'error'."), errtable(rel));
}

void
hm_check_arrival_is_fresh(Relation rel, HeapTuple row, CommandId cid)
{
	const HmTable *table = hm_table_get(rel);
	const HmDeparture *departure = hm_xact()->departure;
	Datum old_key[INDEX_MAX_KEYS];
	Datum new_key[INDEX_MAX_KEYS];
	HeapTuple old;

	if (departure == NULL || departure->cid != cid || !guards_order(table->rule) ||
		table->ancestors == NIL ||
		llast_oid(departure->table->ancestors) != llast_oid(table->ancestors))
		return;
	old = hm_convert_row(departure->row, departure->table->rule->desc, table->rule->desc);
	hm_key_extract(table->key, old, old_key);
	hm_key_extract(table->key, row, new_key);
	if (hm_key_compare(table->key, old_key, new_key) == 0 &&
		hm_compare_ordering(table->merger, row, old) < 0)
	{
		if (table->rule->on_stale_update == HM_STALE_ERROR)
			hm_report_stale_update(rel);
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot skip a stale update that moves a row to partition \"%s\"",
					   RelationGetRelationName(rel)),
				errhint("Compare the ordering columns in the WHERE clause."));
	}
	forget_departure();
}
