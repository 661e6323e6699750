/*
 * store.c
 *	  Generations and stamps.
 *
 * Stamps are made of what pg_upgrade preserves: column numbers and type OIDs, but not the OIDs of
 * functions or collations.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "storage/side_table.h"
#include "storage/store.h"

enum
{
	GENERATIONS_RELID,
	GENERATIONS_GENERATION,
	GENERATIONS_COLUMNS
};

/* The table's store id as 'snapshot' sees it.  A table with no row is in generation 0. */
static int64
id_under(Oid relid, Snapshot snapshot)
{
	HmSideScan scan;
	uint32 generation = 0;

	hm_side_scan(&scan, HM_GENERATIONS, snapshot, 1, (int64[]){relid});
	if (hm_side_next(&scan))
		generation = (uint32) DatumGetInt64(scan.values[GENERATIONS_GENERATION]);
	hm_side_end(&scan);
	return (int64) ((uint64) relid << 32 | generation);
}

/* The row changes only under AccessExclusiveLock, so it needs no MVCC snapshot. */
int64
hm_store_id(Oid relid)
{
	return id_under(relid, SnapshotSelf);
}

bool
hm_store_is_current(const HmStore *store, Snapshot snapshot)
{
	return id_under(store->relid, snapshot) == store->id;
}

void
hm_store_forget_generation(Oid relid)
{
	HmSideScan scan;

	hm_side_scan(&scan, HM_GENERATIONS, SnapshotSelf, 1, (int64[]){relid});
	hm_side_delete_all(&scan, GetCurrentCommandId(true));
}

static bool
was_used(int64 id)
{
	HmSideScan scan;

	hm_side_scan(&scan, HM_DELTA, SnapshotAny, 1, &id);
	return hm_side_any(&scan);
}

void
hm_store_next_generation(Oid relid)
{
	Datum values[GENERATIONS_COLUMNS];
	int64 id = hm_store_id(relid) + 1;

	/*
	 * A table that was converted to a heap and back counts from zero again, but older snapshots may
	 * still see the rows of its earlier generations.
	 */
	while (was_used(id))
		id++;
	values[GENERATIONS_RELID] = Int64GetDatum(relid);
	values[GENERATIONS_GENERATION] = Int64GetDatum((uint32) id);
	hm_store_forget_generation(relid);
	hm_side_insert(HM_GENERATIONS, values, NULL, GetCurrentCommandId(true));
}

static uint32
stamp(uint32 so_far, uint32 value)
{
	return hash_combine(so_far, hash_bytes_uint32(value));
}

static uint32
stamp_column(uint32 so_far, TupleDesc desc, AttrNumber attnum)
{
	return stamp(stamp(so_far, attnum), TupleDescAttr(desc, attnum - 1)->atttypid);
}

/*
 * Stamp the key's columns, their types, and whether each has a hash function.  That last fact is
 * inverted for the columns whose bit is set in 'flipped'.
 */
static uint32
stamp_key(const HmKey *key, uint32 flipped)
{
	uint32 result = 0;

	for (int i = 0; i < key->ncolumns; i++)
		result = stamp(stamp_column(result, key->desc, key->columns[i].attnum),
					   OidIsValid(key->columns[i].hash.fn_oid) ^ (flipped >> i & 1));
	return result;
}

static uint32
stamp_ordering(uint32 result, const HmRule *rule)
{
	for (int i = 0; i < rule->nordering; i++)
		result = stamp(stamp(result, rule->ordering[i].attnum), rule->ordering[i].descending);
	return result;
}

static uint32
stamp_rule(uint32 result, const HmRule *rule)
{
	result = stamp(stamp(stamp(result, rule->mode), rule->on_tie), rule->null_ordering);
	result = stamp(stamp(result, rule->partial_update), rule->missing_column);
	result = stamp_ordering(result, rule);
	for (int i = 0; i < rule->nordering; i++)
		result = stamp_column(result, rule->desc, rule->ordering[i].attnum);
	for (int i = 0; rule->column_merge != NULL && i < rule->desc->natts; i++)
		if (rule->column_merge[i] != HM_COLUMN_PLAIN)
			result = stamp(stamp(result, i), rule->column_merge[i]);
	for (AttrNumber attnum = 1; attnum <= rule->desc->natts; attnum++)
		if (hm_rule_is_insert_only(rule, attnum) ||
			hm_rule_group_of(rule, attnum) != InvalidAttrNumber)
			result = stamp(stamp(result, -attnum), hm_rule_group_of(rule, attnum));
	if (rule->column_versions)
		result = stamp(result, rule->column_versions);
	return result;
}

/*
 * Columns of one type gain or lose hashing together, so every subset of the key's types is tried.
 * Only this many types are considered, to bound the search.
 */
#define MAX_FLIPPED_TYPES 8

bool
hm_stamp_is_hashed_otherwise(const HmStore *store, uint32 stamp, uint32 found)
{
	const HmKey *key = store->key;
	uint32 columns_of_type[MAX_FLIPPED_TYPES] = {0};
	List *types = NIL;

	for (int i = 0; i < key->ncolumns; i++)
	{
		Oid type = TupleDescAttr(key->desc, key->columns[i].attnum - 1)->atttypid;
		ListCell *cell;

		if (list_length(types) < MAX_FLIPPED_TYPES)
			types = list_append_unique_oid(types, type);
		foreach (cell, types)
			if (lfirst_oid(cell) == type)
				columns_of_type[foreach_current_index(cell)] |= 1U << i;
	}

	for (uint32 chosen = 1; chosen < 1U << list_length(types); chosen++)
	{
		uint32 flipped = 0;
		uint32 other;

		for (int i = 0; i < list_length(types); i++)
			flipped |= (chosen >> i & 1) ? columns_of_type[i] : 0;
		other = stamp_key(key, flipped);
		if ((stamp == store->key_stamp ? other : stamp_rule(other, store->rule)) == found)
			return true;
	}
	return false;
}

HmStore *
hm_store_create(Relation rel, HmKey *key, const HmRule *rule)
{
	HmStore *store = palloc0(sizeof(HmStore));
	TupleDesc desc = key->desc;

	store->relid = RelationGetRelid(rel);
	store->id = hm_store_id(store->relid);
	store->logged = RelationIsPermanent(rel);
	store->file = rel->rd_locator.relNumber;
	store->last_epoch = palloc0(sizeof(int64));
	store->added_columns = palloc0(sizeof(HmAddedColumns));
	store->key = key;
	store->rule = rule;
	store->key_stamp = stamp_key(key, 0);
	store->rule_stamp = rule != NULL ? stamp_rule(store->key_stamp, rule) : 0;
	store->ordering_stamp = rule != NULL ? stamp_ordering(0, rule) : 0;
	store->column_stamps = palloc0((desc->natts + 1) * sizeof(uint32));
	for (int i = 0; i < desc->natts; i++)
		store->column_stamps[i + 1] =
			stamp(stamp(store->column_stamps[i], TupleDescAttr(desc, i)->attlen),
				  TupleDescAttr(desc, i)->attalign);
	return store;
}
