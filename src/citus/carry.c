/*
 * carry.c
 *	  Marks for a table that is distributed, undistributed or dumped.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/tableam.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "citus/call.h"
#include "citus/carry.h"
#include "citus/outbox.h"
#include "ddl/distribution.h"
#include "merge/merger.h"
#include "merge/values.h"
#include "rule/rule.h"
#include "rule/settings.h"
#include "storage/side_table.h"
#include "table/cache.h"
#include "util/distributed.h"
#include "util/setting.h"

#define PUT_MARKS_QUERY "SELECT hudimerge.put_marks(%1$L, %2$L)"
#define ROWS_PER_FETCH 1000

/* A row of dumped_marks that is a rejected record.  Those stay with the coordinator. */
#define IS_REJECTED "m.kind = 'r'"

/* Connect to SPI, with settings under which values can travel.  Returns the GUC nest level. */
static int
begin_queries(void)
{
	int level = hm_fix_value_styles();

	hm_side_require(HM_FLOORS, "a distributed table");
	hm_set_for_now("search_path", "pg_catalog, pg_temp");
	SPI_connect();
	return level;
}

static void
end_queries(int level)
{
	SPI_finish();
	AtEOXact_GUC(true, level);
}

/* 'row' has the mark as text, whether it is for all keys, and its distribution value as text. */
static void
send_mark(HmOutbox *outbox, Oid relid, HeapTuple row, TupleDesc desc)
{
	char *mark = SPI_getvalue(row, desc, 1);
	Datum value = (Datum) 0;
	bool isnull;

	if (DatumGetBool(SPI_getbinval(row, desc, 2, &isnull)))
	{
		char *marks = hm_value_as_text(TEXTARRAYOID, hm_text_array(list_make1(mark)));

		hm_call_shards(&(HmShardCall){relid, true, NULL, PUT_MARKS_QUERY, list_make1(marks)}, NULL,
					   NULL);
		return;
	}
	if (hm_outbox_column(outbox) != InvalidAttrNumber)
	{
		char *text = SPI_getvalue(row, desc, 3);
		Oid input;
		Oid parameter;

		if (text == NULL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("table \"%s\" cannot be distributed by a column that is not in its key",
						   get_rel_name(relid)));
		getTypeInputInfo(get_atttype(relid, hm_outbox_column(outbox)), &input, &parameter);
		value = OidInputFunctionCall(input, text, parameter, -1);
	}
	hm_outbox_add(outbox, value, mark);
}

/* Send the shards the marks that 'source' gives.  That is a FROM item, in which $1 is 'value'. */
static void
spread(Oid relid, const char *source, Oid type, Datum value)
{
	HmOutbox *outbox = hm_outbox_create(relid, PUT_MARKS_QUERY);
	AttrNumber column = hm_outbox_column(outbox);
	const char *name = column != InvalidAttrNumber ? get_attname(relid, column, false) : "";
	MemoryContext per_fetch =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge marks", ALLOCSET_DEFAULT_SIZES);
	Portal cursor = SPI_cursor_open_with_args(
		NULL,
		psprintf("SELECT m::text, m.key = '{}', jsonb_object(m.key) ->> $2 FROM %s m "
				 "WHERE NOT " IS_REJECTED,
				 source),
		2, (Oid[]){type, TEXTOID}, (Datum[]){value, CStringGetTextDatum(name)}, NULL, false,
		CURSOR_OPT_NO_SCROLL);

	for (uint64 count = ROWS_PER_FETCH; count == ROWS_PER_FETCH;)
	{
		SPITupleTable *rows;
		MemoryContext caller;

		SPI_cursor_fetch(cursor, true, ROWS_PER_FETCH);
		rows = SPI_tuptable;
		count = SPI_processed;
		caller = MemoryContextSwitchTo(per_fetch);
		for (uint64 i = 0; i < count; i++)
			send_mark(outbox, relid, rows->vals[i], rows->tupdesc);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_fetch);
		SPI_freetuptable(rows);
	}
	SPI_cursor_close(cursor);
	hm_outbox_flush(outbox);
}

static bool
is_true(const char *sql, Oid relid)
{
	bool isnull;

	if (SPI_execute_with_args(sql, 1, (Oid[]){REGCLASSOID}, (Datum[]){ObjectIdGetDatum(relid)},
							  NULL, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", sql);
	return DatumGetBool(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull));
}

bool
hm_rule_has_delete_column(const HmRule *rule)
{
	return rule->nkeys > 0 && (rule->delete_column != InvalidAttrNumber ||
							   rule->is_deleted_column != InvalidAttrNumber);
}

bool
hm_rule_has_groups(const HmRule *rule)
{
	return rule->nkeys > 0 && rule->column_group != NULL;
}

void
hm_refuse_uncopyable_rows(Oid relid, const char *verb, const char *hint)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("cannot %s \"%s\" while it has rows that no record could make", verb,
			   get_rel_name(relid)),
		errdetail("The new shard would lose a row whose delete column is set, and the values of a "
				  "column group whose ordering column is null."),
		errhint("%s", hint));
}

/* UPDATE can leave a row that, as a record, would be a delete event or be silent on a group. */
static void
check_local_rows(Relation rel)
{
	MemoryContext per_row =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge row", ALLOCSET_DEFAULT_SIZES);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	HmMerger *merger = hm_table_get(rel)->merger;
	bool has_groups = hm_rule_has_groups(hm_table_get(rel)->rule);

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(per_row);
		HeapTuple row = ExecCopySlotHeapTuple(slot);

		CHECK_FOR_INTERRUPTS();
		if (hm_is_delete_event(merger, row))
			hm_refuse_uncopyable_rows(RelationGetRelid(rel), "distribute table",
									  "Delete the rows whose delete column is set, or clear it.");
		if (has_groups && hm_blank_silent_groups(merger, row) != row)
			hm_refuse_uncopyable_rows(RelationGetRelid(rel), "distribute table",
									  "Set the ordering column of each group that has values.");
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_row);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	MemoryContextDelete(per_row);
}

/*
 * The shards had their keys, and took the rows as records.  Under a partial update that may have
 * left marks that the table did not have.
 */
void
hm_carry_to_shards(Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	HmRule *rule = hm_rule_of_table(rel);
	bool is_leaf = rel->rd_rel->relkind == RELKIND_RELATION;
	int level = begin_queries();
	bool has_marks;

	hm_check_distribution(rel, rule);
	if (is_leaf && (hm_rule_has_delete_column(rule) || hm_rule_has_groups(rule)))
		check_local_rows(rel);
	relation_close(rel, NoLock);

	has_marks = is_true("SELECT EXISTS (SELECT FROM hudimerge.local_marks($1))", relid);
	if (is_leaf && hm_rule_is_partial(rule) && rule->nkeys > 0)
		hm_call_shards(&(HmShardCall){relid, true, NULL, HM_CLEAR_MARKS_QUERY,
									  list_make1(has_marks ? "true" : "false")},
					   NULL, NULL);
	if (has_marks)
		spread(relid, "hudimerge.local_marks($1)", REGCLASSOID, ObjectIdGetDatum(relid));
	end_queries(level);
}

void
hm_carry_to_successor(Oid relid, Oid successor)
{
	bool to_shards = hm_is_distributed(successor);
	int level;

	if (check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED ||
		pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("cannot carry the tombstones of table \"%s\", which you may not read in full",
				   get_rel_name(relid)));

	level = begin_queries();
	if (SPI_execute_with_args(
			"INSERT INTO hudimerge.dumped_marks "
			"SELECT format, $2, $3, key, kind, column_name, sent_at, \"values\" "
			"FROM hudimerge.marks_to_dump($1) m WHERE NOT $4 OR " IS_REJECTED,
			4, (Oid[]){REGCLASSOID, TEXTOID, TEXTOID, BOOLOID},
			(Datum[]){ObjectIdGetDatum(relid),
					  CStringGetTextDatum(get_namespace_name(get_rel_namespace(successor))),
					  CStringGetTextDatum(get_rel_name(successor)), BoolGetDatum(to_shards)},
			NULL, false, 0) != SPI_OK_INSERT)
		elog(ERROR, "could not carry marks");
	if (to_shards)
		spread(successor, "hudimerge.marks_to_dump($1)", REGCLASSOID, ObjectIdGetDatum(relid));
	end_queries(level);
}

typedef struct Dump
{
	ReturnSetInfo *result;
	FmgrInfo input;
	MemoryContext context;
	List *floors; /* the rows that were seen, as text */
} Dump;

/* The row's first character says whether it is a floor, which every shard has. */
static void
dump_row(const char *row, void *arg)
{
	Dump *dump = arg;

	if (row[0] == 'F')
	{
		MemoryContext caller = MemoryContextSwitchTo(dump->context);
		int before = list_length(dump->floors);

		dump->floors = list_append_unique(dump->floors, makeString(pstrdup(row)));
		MemoryContextSwitchTo(caller);
		if (list_length(dump->floors) == before)
			return;
	}
	hm_return_text_row(dump->result, &dump->input, row + 1);
}

void
hm_dump_shards(Oid relid, ReturnSetInfo *result)
{
	Dump dump = {.result = result, .context = CurrentMemoryContext};

	BlessTupleDesc(result->setDesc);
	fmgr_info(F_RECORD_IN, &dump.input);
	hm_call_shards(
		&(HmShardCall){
			relid, false, NULL,
			"SELECT CASE WHEN key = '{}' THEN 'F' ELSE 'M' END || "
			"ROW(format, %2$L, %3$L, key, kind, column_name, to_jsonb(sent_at) #>> '{}', "
			"\"values\")::text FROM hudimerge.local_marks(%1$L)",
			list_make2(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid))},
		dump_row, &dump);
}

void
hm_spread_marks(Oid relid, const char *marks)
{
	int level = begin_queries();

	spread(relid, "unnest($1::hudimerge.dumped_marks[])", TEXTOID, CStringGetTextDatum(marks));
	end_queries(level);
}

void
hm_restore_on_shards(Oid relid, HeapTuple row, TupleDesc desc)
{
	int level = begin_queries();

	spread(relid, "unnest(ARRAY[$1])", desc->tdtypeid, heap_copy_tuple_as_datum(row, desc));
	end_queries(level);
}
