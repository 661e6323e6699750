/*
 * dump_marks.c
 *	  Carrying tombstones and column versions through pg_dump.
 *
 * hudimerge.dumped_marks is a configuration table that stays empty.  The condition that pg_dump
 * appends to its query adds the rows of marks_to_dump(), and a trigger turns restored rows back
 * into marks.  A row is one mark, or else a floor or a rejected record: see dump_extras.c.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/dump_extras.h"
#include "api/dump_row.h"
#include "api/named_table.h"
#include "api/owner_call.h"
#include "citus/carry.h"
#include "citus/forward.h"
#include "ddl/fold.h"
#include "ddl/tables.h"
#include "read/contents.h"
#include "read/merged.h"
#include "read/probe.h"
#include "rule/settings.h"
#include "storage/marks.h"
#include "table/cache.h"
#include "table/locks.h"
#include "write/settle.h"

/* A tuple's non-null columns, as a text array of names and values. */
static Datum
pairs_of_tuple(HeapTuple tuple, TupleDesc desc)
{
	ArrayBuildState *pairs = initArrayResult(TEXTOID, CurrentMemoryContext, false);

	/* A column that was added after the mark was made is no part of it, whatever its default. */
	for (int i = 0; i < Min(desc->natts, HeapTupleHeaderGetNatts(tuple->t_data)); i++)
	{
		bool isnull;
		Datum value = heap_getattr(tuple, i + 1, desc, &isnull);

		if (!isnull && !TupleDescAttr(desc, i)->attisdropped)
			pairs = hm_dump_add_pair(pairs, TupleDescAttr(desc, i), value);
	}
	return makeArrayResult(pairs, CurrentMemoryContext);
}

typedef struct Dump
{
	Relation rel;
	ReturnSetInfo *result;
} Dump;

/* Has the key a row with the same ordering values as its tombstone? */
static bool
row_ties_with(Relation rel, const HmTable *table, const Datum *key, const HmMark *tombstone)
{
	HeapTuple row;
	HmProbe probe;
	bool ties;

	hm_probe_begin(&probe, rel, table, GetActiveSnapshot());
	row = RelationIsPermanent(rel) ? hm_merged_row_under(rel, key, GetActiveSnapshot())
								   : hm_probe_first(&probe, key);
	ties = row != NULL && hm_compare_ordering(table->merger, row, tombstone->values) == 0;
	hm_probe_end(&probe);
	return ties;
}

/*
 * Under on_tie = first, a row outlasts a delete event that ties with it, but would lose if it were
 * restored as a record after the tombstone.  Without column versions, the row hides all that the
 * tombstone does, and so that is left out.  With them, the key gets a mark that changes nothing and
 * makes it await its row: see hm_merge_start().
 */
static List *
protect_tied_row(Relation rel, const HmTable *table, const Datum *key, List *marks)
{
	HmMark *tombstone = hm_marks_tombstone(marks);
	HmMark *present;

	if (table->rule->on_tie != HM_TIE_FIRST || table->rule->mode != HM_EVENT_TIME ||
		tombstone == NULL || !row_ties_with(rel, table, key, tombstone))
		return marks;
	if (!hm_merger_keeps_versions(table->merger))
		return NIL;
	if (list_length(marks) > 1)
		return marks;
	present = palloc0(sizeof(HmMark));
	present->kind = HM_MARK_PRESENT;
	present->attnum = table->rule->ordering[0].attnum;
	return list_make2(tombstone, present);
}

/* Add a row to the result for each of a key's marks, except those of dropped columns. */
static void
dump_key(const HmTable *table, const Datum *key, List *marks, void *arg)
{
	const Dump *dump = arg;
	ReturnSetInfo *result = dump->result;
	TupleDesc desc = table->rule->desc;
	ArrayBuildState *pairs = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	Datum values[DUMP_COLUMNS] = {0};
	bool isnull[DUMP_COLUMNS] = {0};
	ListCell *cell;

	for (int i = 0; i < table->key->ncolumns; i++)
		pairs =
			hm_dump_add_pair(pairs, TupleDescAttr(desc, table->key->columns[i].attnum - 1), key[i]);
	hm_dump_name_table(table->relid, values);
	values[DUMP_KEY] = makeArrayResult(pairs, CurrentMemoryContext);

	marks = protect_tied_row(dump->rel, table, key, marks);
	foreach (cell, marks)
	{
		HmMark *mark = lfirst(cell);
		bool is_tombstone = mark->kind == HM_MARK_TOMBSTONE;

		if (!is_tombstone && TupleDescAttr(desc, mark->attnum - 1)->attisdropped)
			continue;
		values[DUMP_KIND] = CharGetDatum((char) mark->kind);
		isnull[DUMP_COLUMN] = is_tombstone;
		if (!is_tombstone)
			values[DUMP_COLUMN] =
				CStringGetTextDatum(NameStr(TupleDescAttr(desc, mark->attnum - 1)->attname));
		isnull[DUMP_SENT_AT] = !is_tombstone;
		values[DUMP_SENT_AT] = TimestampTzGetDatum(mark->sent_at);
		isnull[DUMP_VALUES] = mark->values == NULL;
		if (mark->values != NULL)
			values[DUMP_VALUES] = pairs_of_tuple(mark->values, desc);
		tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
	}
}

static void
dump_local_marks(Relation rel, ReturnSetInfo *result)
{
	hm_dump_floor(rel, result);
	if (hm_is_table(rel) && hm_table_has_key(hm_table_get(rel)))
		hm_visit_marks(rel, GetActiveSnapshot(), dump_key, &(Dump){rel, result});
}

PG_FUNCTION_INFO_V1(hm_sql_marks_to_dump);

/* The dump rows of a table of any kind.  What the user may not read is left out. */
Datum
hm_sql_marks_to_dump(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	Relation rel;

	InitMaterializedSRF(fcinfo, 0);
	hm_dump_rejected(relid, (ReturnSetInfo *) fcinfo->resultinfo);
	if (!hm_has_rule(relid) || !hm_may_read_whole_table(relid))
		return (Datum) 0;
	rel = try_relation_open(relid, AccessShareLock);
	if (rel == NULL)
		return (Datum) 0;
	if (rel->rd_rel->relpersistence != RELPERSISTENCE_TEMP &&
		(RelationIsPermanent(rel) || !RecoveryInProgress()))
	{
		if (hm_is_sharded(relid))
			hm_dump_shards(relid, (ReturnSetInfo *) fcinfo->resultinfo);
		else
			dump_local_marks(rel, (ReturnSetInfo *) fcinfo->resultinfo);
	}
	relation_close(rel, NoLock);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(hm_sql_local_marks);

/* The same for a shard, or a table that has just been distributed.  It leaves nothing out. */
Datum
hm_sql_local_marks(PG_FUNCTION_ARGS)
{
	Relation rel = hm_open_table_to_read(PG_GETARG_OID(0));
	int level = hm_fix_value_styles();

	hm_refuse_row_security(rel, "carry the tombstones of");
	InitMaterializedSRF(fcinfo, 0);
	dump_local_marks(rel, (ReturnSetInfo *) fcinfo->resultinfo);
	AtEOXact_GUC(true, level);
	relation_close(rel, NoLock);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(hm_sql_clear_marks);

/* Afterwards all of the table's rows are in its heap, as when a dump has restored them. */
Datum
hm_sql_clear_marks(PG_FUNCTION_ARGS)
{
	Relation rel = hm_open_to_change(fcinfo, "clear_marks", ExclusiveLock);
	Oid relid = RelationGetRelid(rel);

	hm_refuse_row_security(rel, "clear the tombstones of");
	table_close(rel, NoLock);
	hm_fold_tables(list_make1_oid(relid), HM_INTO_HEAP);
	hm_marks_forget(relid);
	PG_RETURN_VOID();
}

/* Build a mark from a dump row.  Raises an error if the row's columns do not suit its kind. */
static HmMark *
read_mark(Relation rel, const Datum *values, const bool *isnull)
{
	HmMark *mark = palloc0(sizeof(HmMark));
	bool is_tombstone;
	List *unused;

	mark->kind = (HmMarkKind) DatumGetChar(values[DUMP_KIND]);
	is_tombstone = mark->kind == HM_MARK_TOMBSTONE;
	if (!is_tombstone && mark->kind != HM_MARK_VERSION && mark->kind != HM_MARK_PRESENT &&
		mark->kind != HM_MARK_MISSING)
		hm_report_malformed_dump("Its kind is unknown.");
	if (isnull[DUMP_COLUMN] != is_tombstone || isnull[DUMP_SENT_AT] == is_tombstone ||
		isnull[DUMP_VALUES] == (is_tombstone || mark->kind == HM_MARK_VERSION))
		hm_report_malformed_dump("Its columns do not suit its kind.");

	if (is_tombstone)
		mark->sent_at = DatumGetTimestampTz(values[DUMP_SENT_AT]);
	else
		mark->attnum = hm_dump_find_column(rel, values[DUMP_COLUMN]);
	if (!isnull[DUMP_VALUES])
		mark->values = hm_tuple_of_pairs(rel, values[DUMP_VALUES], &unused);
	return mark;
}

/*
 * The store to write marks with.  pg_dump restores data before primary keys, so the table usually
 * has no key yet, and one is made from the columns that the dump names.
 */
static HmStore *
store_for(Relation rel, List *key_columns)
{
	HmTable *table = hm_table_get(rel);
	AttrNumber attnums[INDEX_MAX_KEYS];
	int count = list_length(key_columns);

	if (count < 1 || count > INDEX_MAX_KEYS)
		hm_report_malformed_dump("Its key has no columns, or too many.");
	for (int i = 0; i < count; i++)
		attnums[i] = (AttrNumber) list_nth_int(key_columns, i);
	if (!hm_table_has_key(table))
		return hm_store_create(rel, hm_key_create(RelationGetDescr(rel), count, attnums, NULL),
							   NULL);
	if (count != table->rule->nkeys ||
		memcmp(attnums, table->rule->key, count * sizeof(AttrNumber)) != 0)
		hm_report_malformed_dump("Its key is not the table's.");
	return table->store;
}

/*
 * Should the dumped mark be skipped?  A table that has its key may have been written since the
 * dump.  Skip the mark if the stored one is later, or if it is a tombstone and the key has since
 * gained an older row, as it can once the tombstone has expired or been truncated.
 */
static bool
is_outdated(Relation rel, const Datum *key, const HmMark *mark, const HmMark *stored)
{
	const HmTable *table = hm_table_get(rel);
	bool outdated;
	HmProbe probe;
	HeapTuple row;

	if (!hm_table_has_key(table) || mark->values == NULL || table->rule->nordering == 0)
		return false;
	if (stored != NULL && stored->values != NULL &&
		hm_compare_ordering(table->merger, stored->values, mark->values) > 0)
		return true;
	if (mark->kind != HM_MARK_TOMBSTONE)
		return false;
	hm_probe_begin(&probe, rel, table, SnapshotSelf);
	row = hm_probe_first(&probe, key);
	outdated = row != NULL && hm_compare_ordering(table->merger, row, mark->values) < 0;
	hm_probe_end(&probe);
	return outdated;
}

/*
 * Add a dumped mark to its key's marks, replacing any for the same column.  Waits for the
 * compaction lock.
 */
static void
restore_mark(Relation rel, const Datum *values, const bool *isnull)
{
	HmMark *mark = read_mark(rel, values, isnull);
	List *key_columns;
	HeapTuple key_tuple = hm_tuple_of_pairs(rel, values[DUMP_KEY], &key_columns);
	HmStore *store = store_for(rel, key_columns);
	Datum key[INDEX_MAX_KEYS];
	HmMark *stored = NULL;
	List *marks = NIL;
	ListCell *cell;

	hm_lock_compaction(store->relid, true);
	hm_key_extract(store->key, key_tuple, key);
	hm_bring_to_heap(rel, key);
	foreach (cell, hm_marks_get(store, key, SnapshotSelf))
		if (((HmMark *) lfirst(cell))->attnum != mark->attnum)
			marks = lappend(marks, lfirst(cell));
		else
			stored = lfirst(cell);
	if (is_outdated(rel, key, mark, stored))
		return;
	hm_marks_set(store, key, lappend(marks, mark), GetCurrentCommandId(true));
}

PG_FUNCTION_INFO_V1(hm_sql_restore_mark);

/* The row trigger of dumped_marks.  It stores the mark, and returns NULL to discard the row. */
Datum
hm_sql_restore_mark(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;
	Datum values[DUMP_COLUMNS];
	bool isnull[DUMP_COLUMNS];
	Relation rel;
	Oid relid;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(trigger->tg_event) ||
		strcmp(RelationGetRelationName(trigger->tg_relation), "dumped_marks") != 0 ||
		RelationGetNamespace(trigger->tg_relation) != get_func_namespace(fcinfo->flinfo->fn_oid))
		ereport(
			ERROR,
			(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
			 errmsg("function \"restore_mark\" is the trigger of table \"dumped_marks\" only")));
	heap_deform_tuple(trigger->tg_trigtuple, RelationGetDescr(trigger->tg_relation), values,
					  isnull);
	for (int i = 0; i <= DUMP_KIND; i++)
		if (isnull[i])
			hm_report_malformed_dump("A required column is null.");
	if (DatumGetInt32(values[DUMP_FORMAT_COLUMN]) != DUMP_FORMAT)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("this version of hudimerge cannot restore marks in format %d",
							   DatumGetInt32(values[DUMP_FORMAT_COLUMN]))));

	/* The table may not exist: a restore can leave it out, and release 1.0 dumped all marks. */
	relid = get_relname_relid(TextDatumGetCString(values[DUMP_TABLE]),
							  get_namespace_oid(TextDatumGetCString(values[DUMP_SCHEMA]), true));
	if (!OidIsValid(relid))
		return PointerGetDatum(NULL);

	if (DatumGetChar(values[DUMP_KIND]) == DUMP_KIND_REJECTED)
	{
		hm_restore_rejected(relid, values, isnull);
		return PointerGetDatum(NULL);
	}

	/* A stronger lock could deadlock with the foreign keys of a parallel restore. */
	rel = hm_open_owned_table(relid, AccessShareLock);
	if (hm_is_sharded(relid))
		hm_restore_on_shards(relid, trigger->tg_trigtuple, RelationGetDescr(trigger->tg_relation));
	else if (DatumGetChar(values[DUMP_KIND]) == DUMP_KIND_FLOOR)
		hm_restore_floor(rel, values, isnull);
	else if (hm_is_table(rel))
		restore_mark(rel, values, isnull);
	table_close(rel, NoLock);
	return PointerGetDatum(NULL);
}
