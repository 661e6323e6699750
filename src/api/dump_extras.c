/*
 * dump_extras.c
 *	  Carrying floors and rejected records through pg_dump.
 *
 * A floor's values are its ordering columns.  A rejected record's are named by rejection_fields.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/dump_extras.h"
#include "api/dump_row.h"
#include "api/named_table.h"
#include "storage/rejected.h"
#include "write/floor.h"

static const char *const rejection_fields[] = {"record", "sqlstate", "message"};

typedef struct Dump
{
	Oid relid;
	ReturnSetInfo *result;
} Dump;

static void
add_row(const Dump *dump, char kind, TimestampTz sent_at, ArrayBuildState *pairs)
{
	Datum values[DUMP_COLUMNS] = {0};
	bool isnull[DUMP_COLUMNS] = {[DUMP_COLUMN] = true};

	hm_dump_name_table(dump->relid, values);
	values[DUMP_KEY] = PointerGetDatum(construct_empty_array(TEXTOID));
	values[DUMP_KIND] = CharGetDatum(kind);
	values[DUMP_SENT_AT] = TimestampTzGetDatum(sent_at);
	values[DUMP_VALUES] = makeArrayResult(pairs, CurrentMemoryContext);
	tuplestore_putvalues(dump->result->setResult, dump->result->setDesc, values, isnull);
}

static void
check_shape(const bool *isnull)
{
	if (!isnull[DUMP_COLUMN] || isnull[DUMP_SENT_AT] || isnull[DUMP_VALUES])
		hm_report_malformed_dump("Its columns do not suit its kind.");
}

void
hm_dump_floor(Relation rel, ReturnSetInfo *result)
{
	Dump dump = {RelationGetRelid(rel), result};
	ArrayBuildState *pairs = NULL;
	HmStoredFloor floor;
	const HmRule *rule;
	HeapTuple tuple;

	if (!hm_floor_get(dump.relid, RelationIsPermanent(rel), GetActiveSnapshot(), &floor))
		return;
	rule = hm_rule_of_table(rel);
	tuple = hm_tuple_of_floor(rule, &floor);
	for (int i = 0; i < rule->nordering; i++)
	{
		AttrNumber attnum = rule->ordering[i].attnum;
		bool isnull;

		pairs = hm_dump_add_pair(pairs, TupleDescAttr(rule->desc, attnum - 1),
								 heap_getattr(tuple, attnum, rule->desc, &isnull));
	}
	add_row(&dump, DUMP_KIND_FLOOR, floor.sent_at, pairs);
}

/* No row is deleted: the dump has only those that the truncate event left. */
void
hm_restore_floor(Relation rel, const Datum *values, const bool *isnull)
{
	const HmRule *rule = hm_rule_of_table(rel);
	HmStoredFloor floor;
	List *columns;
	HeapTuple tuple;
	bool fits;

	check_shape(isnull);
	hm_side_require(HM_FLOORS, "a dump with a truncate event");
	tuple = hm_tuple_of_pairs(rel, values[DUMP_VALUES], &columns);
	fits = rule->nordering > 0 && list_length(columns) == rule->nordering;
	for (int i = 0; fits && i < rule->nordering; i++)
		fits = list_nth_int(columns, i) == rule->ordering[i].attnum;
	if (!fits)
		hm_report_malformed_dump("Its ordering columns are not the table's.");
	floor = hm_floor_of_tuple(rule, tuple, DatumGetTimestampTz(values[DUMP_SENT_AT]));
	hm_raise_floor(rule, &floor);
}

static void
dump_rejection(const HmRejection *rejection, void *dump)
{
	Datum fields[] = {
		CStringGetTextDatum(DatumGetCString(DirectFunctionCall1(jsonb_out, rejection->record))),
		rejection->sqlstate, rejection->message};
	ArrayBuildState *pairs = NULL;

	for (size_t i = 0; i < lengthof(rejection_fields); i++)
	{
		pairs = accumArrayResult(pairs, CStringGetTextDatum(rejection_fields[i]), false, TEXTOID,
								 CurrentMemoryContext);
		pairs = accumArrayResult(pairs, fields[i], false, TEXTOID, CurrentMemoryContext);
	}
	add_row(dump, DUMP_KIND_REJECTED, rejection->at, pairs);
}

/* A role for backups, as with pg_read_all_data, could read them from the side table anyway. */
static bool
may_dump_rejected(Oid relid)
{
	Relation side = hm_side_open_heap(HM_REJECTIONS);
	bool may = pg_class_aclcheck(RelationGetRelid(side), GetUserId(), ACL_SELECT) == ACLCHECK_OK;

	relation_close(side, NoLock);
	return may || (get_rel_name(relid) != NULL && hm_owns_relation(relid, GetUserId()));
}

void
hm_dump_rejected(Oid relid, ReturnSetInfo *result)
{
	Relation rel;

	if (!hm_may_have_rejected(relid) || !may_dump_rejected(relid))
		return;
	rel = try_relation_open(relid, AccessShareLock);
	if (rel == NULL)
		return;
	if (rel->rd_rel->relpersistence != RELPERSISTENCE_TEMP)
		hm_visit_rejected(relid, GetActiveSnapshot(), dump_rejection, &(Dump){relid, result});
	relation_close(rel, NoLock);
}

void
hm_restore_rejected(Oid relid, const Datum *values, const bool *isnull)
{
	Relation rel = hm_open_owned_target(relid, AccessShareLock);
	HmRejection rejection;
	Datum *pairs;
	int count;
	bool fits;

	check_shape(isnull);
	deconstruct_array(DatumGetArrayTypeP(values[DUMP_VALUES]), TEXTOID, -1, false, TYPALIGN_INT,
					  &pairs, NULL, &count);
	fits = count == 2 * lengthof(rejection_fields);
	for (size_t i = 0; fits && i < lengthof(rejection_fields); i++)
		fits = strcmp(TextDatumGetCString(pairs[2 * i]), rejection_fields[i]) == 0;
	if (!fits)
		hm_report_malformed_dump("Its values are not those of a rejected record.");

	rejection = (HmRejection){
		.at = DatumGetTimestampTz(values[DUMP_SENT_AT]),
		.record = DirectFunctionCall1(jsonb_in, CStringGetDatum(TextDatumGetCString(pairs[1]))),
		.sqlstate = pairs[3],
		.message = pairs[5]};
	hm_rejected_add(relid, &rejection);
	relation_close(rel, NoLock);
}
