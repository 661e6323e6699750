/*
 * floor.c
 *	  The floors that a table is under.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "utils/fmgrprotos.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "table/cache.h"
#include "write/floor.h"

/* A table's floors.  The greatest can expire first, so all are kept. */
typedef struct HmFloor
{
	int count;
	struct
	{
		HeapTuple tuple;
		TimestampTz expires_at;
	} of[FLEXIBLE_ARRAY_MEMBER];
} HmFloor;

static bool
is_logged(Oid relid)
{
	return get_rel_persistence(relid) == RELPERSISTENCE_PERMANENT;
}

HmStoredFloor
hm_floor_of_tuple(const HmRule *rule, HeapTuple tuple, TimestampTz sent_at)
{
	HmStoredFloor floor = {.ncolumns = rule->nordering, .sent_at = sent_at};

	for (int i = 0; i < rule->nordering; i++)
	{
		AttrNumber attnum = rule->ordering[i].attnum;
		bool isnull;

		floor.types[i] = TupleDescAttr(rule->desc, attnum - 1)->atttypid;
		floor.values[i] = heap_getattr(tuple, attnum, rule->desc, &isnull);
		Assert(!isnull);
	}
	return floor;
}

/* Raise an error unless the floor has the types of the rule's ordering columns. */
static void
check_types(const HmRule *rule, const HmStoredFloor *floor)
{
	bool fits = floor->ncolumns == rule->nordering;

	for (int i = 0; fits && i < rule->nordering; i++)
		fits = floor->types[i] == TupleDescAttr(rule->desc, rule->ordering[i].attnum - 1)->atttypid;
	if (!fits)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("the truncate event of table \"%s\" does not match its ordering columns",
						get_rel_name(rule->relid))));
}

HeapTuple
hm_tuple_of_floor(const HmRule *rule, const HmStoredFloor *floor)
{
	int natts = rule->desc->natts;
	Datum *values = palloc0(natts * sizeof(Datum));
	bool *isnull = memset(palloc(natts * sizeof(bool)), true, natts * sizeof(bool));

	check_types(rule, floor);
	for (int i = 0; i < rule->nordering; i++)
	{
		values[rule->ordering[i].attnum - 1] = floor->values[i];
		isnull[rule->ordering[i].attnum - 1] = false;
	}
	return heap_form_tuple(rule->desc, values, isnull);
}

static int
compare_floors(const HmRule *rule, const HmStoredFloor *a, const HmStoredFloor *b)
{
	SortSupport ordering = hm_ordering_create(rule);
	int order = 0;

	for (int i = 0; order == 0 && i < rule->nordering; i++)
		order = ApplySortComparator(a->values[i], false, b->values[i], false, &ordering[i]);
	return order;
}

static TimestampTz
expiry_of(const HmRule *rule, const HmStoredFloor *floor)
{
	if (rule->tombstone_retention == NULL)
		return DT_NOEND;
	return DatumGetTimestampTz(DirectFunctionCall2(timestamptz_pl_interval,
												   TimestampTzGetDatum(floor->sent_at),
												   IntervalPGetDatum(rule->tombstone_retention)));
}

/* The clock stands still for a statement, so that its records are all treated alike. */
static bool
has_passed(TimestampTz expiry)
{
	return expiry <= GetCurrentStatementStartTimestamp();
}

/* The HmStoredFloors of a table and its ancestors, all of which have this rule if they have one. */
static List *
floors_above(const HmRule *rule, Oid relid)
{
	List *lineage = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;
	List *floors = NIL;
	ListCell *cell;

	foreach (cell, rule->mode == HM_EVENT_TIME ? lcons_oid(relid, lineage) : NIL)
	{
		HmStoredFloor floor;

		if (!hm_floor_get(lfirst_oid(cell), is_logged(lfirst_oid(cell)), SnapshotSelf, &floor))
			continue;
		check_types(rule, &floor);
		floors = lappend(floors, memcpy(palloc(sizeof(floor)), &floor, sizeof(floor)));
	}
	return floors;
}

/* Read the table's floors into its cache entry. */
static pg_noinline void
load_floors(HmTable *table)
{
	List *floors = floors_above(table->rule, table->relid);
	HmFloor *loaded = MemoryContextAllocZero(
		table->context, offsetof(HmFloor, of) + list_length(floors) * sizeof(loaded->of[0]));
	ListCell *cell;

	foreach (cell, floors)
	{
		HeapTuple tuple = hm_tuple_of_floor(table->rule, lfirst(cell));
		MemoryContext caller = MemoryContextSwitchTo(table->context);

		loaded->of[loaded->count].tuple = heap_copytuple(tuple);
		MemoryContextSwitchTo(caller);
		loaded->of[loaded->count++].expires_at = expiry_of(table->rule, lfirst(cell));
	}
	table->floor = loaded;
}

bool
hm_is_below_floor(HmTable *table, HeapTuple record)
{
	if (unlikely(table->floor == NULL))
		load_floors(table);
	for (int i = 0; i < table->floor->count; i++)
		if (!hm_lines_up_after(table->merger, record, table->floor->of[i].tuple) &&
			!has_passed(table->floor->of[i].expires_at))
			return true;
	return false;
}

HeapTuple
hm_floor_since(HmTable *table, HmInstant after)
{
	const HmStoredFloor *greatest = NULL;
	ListCell *cell;

	foreach (cell, floors_above(table->rule, table->relid))
		if (hm_floor_is_after(lfirst(cell), after) &&
			(greatest == NULL || compare_floors(table->rule, lfirst(cell), greatest) > 0))
			greatest = lfirst(cell);
	return greatest != NULL ? hm_tuple_of_floor(table->rule, greatest) : NULL;
}

static const HmStoredFloor *
greatest_in_force(const HmRule *rule, Oid relid)
{
	const HmStoredFloor *greatest = NULL;
	ListCell *cell;

	foreach (cell, floors_above(rule, relid))
		if (!has_passed(expiry_of(rule, lfirst(cell))) &&
			(greatest == NULL || compare_floors(rule, lfirst(cell), greatest) > 0))
			greatest = lfirst(cell);
	return greatest;
}

const HmStoredFloor *
hm_floor_in_force(const HmRule *rule)
{
	return greatest_in_force(rule, rule->relid);
}

/* A table and, if it is partitioned, all below it.  Inheritance children are not among them. */
static List *
with_partitions(Oid relid)
{
	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return list_make1_oid(relid);
	return find_all_inheritors(relid, NoLock, NULL);
}

void
hm_floor_changed(Oid relid)
{
	ListCell *cell;

	foreach (cell, with_partitions(relid))
	{
		HmTable *table = hm_table_peek(lfirst_oid(cell));

		/* A statement that is still running holds on to this one. */
		if (table != NULL)
			table->floor = NULL;
		CacheInvalidateRelcacheByRelid(lfirst_oid(cell));
	}
}

void
hm_raise_floor(const HmRule *rule, const HmStoredFloor *floor)
{
	bool logged = is_logged(rule->relid);
	HmStoredFloor own;

	check_types(rule, floor);
	if (hm_floor_get(rule->relid, logged, SnapshotSelf, &own) && !has_passed(expiry_of(rule, &own)))
	{
		int order;

		check_types(rule, &own);
		order = compare_floors(rule, floor, &own);
		if (order < 0 || (order == 0 && rule->on_tie == HM_TIE_FIRST))
			return;
	}
	hm_floor_put(rule->relid, logged, floor);
	hm_floor_changed(rule->relid);
	CommandCounterIncrement();
}

void
hm_keep_floor_of(const HmRule *rule, Oid parent)
{
	const HmStoredFloor *floor = greatest_in_force(rule, parent);

	if (floor != NULL)
		hm_raise_floor(rule, floor);
}

void
hm_clear_floor(Oid relid)
{
	HmStoredFloor floor;

	if (!hm_floor_get(relid, is_logged(relid), SnapshotSelf, &floor))
		return;
	hm_floor_put(relid, is_logged(relid), &(HmStoredFloor){0});
	hm_floor_changed(relid);
}

void
hm_drop_floors_since(Oid relid, HmInstant after)
{
	ListCell *cell;

	foreach (cell, with_partitions(relid))
		if (hm_floor_go_back(lfirst_oid(cell), is_logged(lfirst_oid(cell)), after))
			hm_floor_changed(lfirst_oid(cell));
	CommandCounterIncrement();
}
