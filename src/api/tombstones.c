/*
 * tombstones.c
 *	  hudimerge.tombstones()
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/snapmgr.h"

#include "api/named_table.h"
#include "api/owner_call.h"
#include "citus/forward.h"
#include "read/contents.h"
#include "storage/marks.h"
#include "table/cache.h"
#include "util/to_jsonb.h"

typedef struct Listing
{
	ReturnSetInfo *result;

	/* Record types with the current leaf's key columns, and with its ordering columns */
	TupleDesc key;
	TupleDesc ordering;
} Listing;

static TupleDesc
record_type_of(TupleDesc table, int count, const AttrNumber *attnums)
{
	TupleDesc desc = CreateTemplateTupleDesc(count);

	for (int i = 0; i < count; i++)
		TupleDescCopyEntry(desc, (AttrNumber) (i + 1), table, attnums[i]);
	return BlessTupleDesc(desc);
}

static Datum
as_object(TupleDesc desc, Datum *values, bool *isnull)
{
	return JsonbPGetDatum(
		hm_row_to_jsonb(HeapTupleGetDatum(heap_form_tuple(desc, values, isnull))));
}

static void
return_tombstone(const HmTable *table, const Datum *key, List *marks, void *arg)
{
	Listing *listing = arg;
	const HmRule *rule = table->rule;
	HmMark *tombstone = hm_marks_tombstone(marks);
	Datum ordering[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS] = {0};
	Datum objects[2];

	if (tombstone == NULL)
		return;
	objects[0] = as_object(listing->key, (Datum *) key, isnull);
	for (int i = 0; i < rule->nordering; i++)
		ordering[i] =
			heap_getattr(tombstone->values, rule->ordering[i].attnum, rule->desc, &isnull[i]);
	objects[1] = as_object(listing->ordering, ordering, isnull);
	tuplestore_putvalues(listing->result->setResult, listing->result->setDesc, objects,
						 (bool[]){false, false});
}

static void
list_leaf(Listing *listing, Relation leaf)
{
	const HmTable *table = hm_table_get(leaf);
	const HmRule *rule = table->rule;
	AttrNumber ordering[INDEX_MAX_KEYS];

	if (!hm_table_has_key(table) || rule->mode != HM_EVENT_TIME)
		return;
	for (int i = 0; i < rule->nordering; i++)
		ordering[i] = rule->ordering[i].attnum;
	listing->key = record_type_of(rule->desc, rule->nkeys, rule->key);
	listing->ordering = record_type_of(rule->desc, rule->nordering, ordering);
	hm_visit_marks(leaf, GetActiveSnapshot(), return_tombstone, listing);
}

PG_FUNCTION_INFO_V1(hm_sql_list_tombstones);

/* A tombstone has no row for a policy to test, so under row security none can be shown. */
Datum
hm_sql_list_tombstones(PG_FUNCTION_ARGS)
{
	Relation rel = hm_open_table_to_read(PG_GETARG_OID(0));
	Listing listing = {(ReturnSetInfo *) fcinfo->resultinfo};
	List *leaves;
	ListCell *cell;

	hm_refuse_row_security(rel, "list the tombstones of");
	if (hm_is_sharded(RelationGetRelid(rel)))
		return hm_forward(fcinfo, rel);
	InitMaterializedSRF(fcinfo, 0);
	leaves = hm_open_leaves(rel, AccessShareLock);
	foreach (cell, leaves)
		list_leaf(&listing, lfirst(cell));
	hm_close_leaves(leaves);
	table_close(rel, NoLock);
	return (Datum) 0;
}
