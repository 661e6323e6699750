/*
 * rejected.c
 *	  The "rejections" relation.
 *
 * A row names its table's row type as well as its OID.  After a crash, a temporary table is dropped
 * without our knowing, and its rows must not show under a later table that gets the same OID.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "rule/rule.h"
#include "storage/rejected.h"
#include "util/record_key.h"

#define REJECTION_FORMAT 1

enum
{
	REJECTION_RELID,
	REJECTION_AT,
	REJECTION_FORMAT_COLUMN,
	REJECTION_ROW_TYPE,
	REJECTION_SQLSTATE,
	REJECTION_MESSAGE,
	REJECTION_RECORD,
	REJECTION_COLUMNS
};

/* What hm_record_accept() raises under SQLSTATEs that otherwise mean a fault of the statement */
static const char *const errors_of_rule[] = {
	"the merge rule does not allow delete events",
	"column \"%s\" named in \"%s\" does not exist",
};

bool
hm_error_rejects_record(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	if (category == ERRCODE_DATA_EXCEPTION || category == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION ||
		category == ERRCODE_WITH_CHECK_OPTION_VIOLATION ||
		error->sqlerrcode == ERRCODE_RAISE_EXCEPTION ||
		error->sqlerrcode == ERRCODE_PROGRAM_LIMIT_EXCEEDED)
		return true;
	for (size_t i = 0; error->message_id != NULL && i < lengthof(errors_of_rule); i++)
		if (strcmp(error->message_id, errors_of_rule[i]) == 0)
			return true;
	return false;
}

void
hm_rejected_add(Oid relid, const HmRejection *rejection)
{
	Datum values[REJECTION_COLUMNS] = {[REJECTION_RELID] = Int64GetDatum(relid),
									   [REJECTION_AT] = Int64GetDatum(rejection->at),
									   [REJECTION_FORMAT_COLUMN] = Int32GetDatum(REJECTION_FORMAT),
									   [REJECTION_ROW_TYPE] =
										   ObjectIdGetDatum(get_rel_type_id(relid)),
									   [REJECTION_SQLSTATE] = rejection->sqlstate,
									   [REJECTION_MESSAGE] = rejection->message,
									   [REJECTION_RECORD] = rejection->record};

	hm_side_require(HM_REJECTIONS, "on_error = reject");
	hm_side_insert(HM_REJECTIONS, values, NULL, GetCurrentCommandId(true));
}

void
hm_reject_record(Oid relid, Jsonb *record, const ErrorData *error)
{
	HmRejection rejection = {GetCurrentTimestamp(), JsonbPGetDatum(record),
							 CStringGetTextDatum(unpack_sql_state(error->sqlerrcode)),
							 CStringGetTextDatum(error->message != NULL ? error->message : "")};

	hm_rejected_add(relid, &rejection);
	pfree(DatumGetPointer(rejection.sqlstate));
	pfree(DatumGetPointer(rejection.message));
}

bool
hm_may_have_rejected(Oid relid)
{
	return hm_side_exists(HM_REJECTIONS) && hm_side_may_have(HM_REJECTIONS, relid);
}

/* Call 'visit' for each of a table's rows, in a memory context that is then reset. */
static void
visit_rows(Oid relid, Snapshot snapshot, void (*visit)(HmSideScan *scan, void *arg), void *arg)
{
	Oid row_type = get_rel_type_id(relid);
	MemoryContext per_row;
	HmSideScan scan;

	if (!hm_side_exists(HM_REJECTIONS))
		return;
	per_row =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge rejection", ALLOCSET_DEFAULT_SIZES);
	hm_side_scan(&scan, HM_REJECTIONS, snapshot, 1, (int64[]){relid});
	while (hm_side_next(&scan))
	{
		MemoryContext caller = MemoryContextSwitchTo(per_row);

		CHECK_FOR_INTERRUPTS();
		if (DatumGetObjectId(scan.values[REJECTION_ROW_TYPE]) == row_type)
			visit(&scan, arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_row);
	}
	hm_side_end(&scan);
	MemoryContextDelete(per_row);
}

static HmRejection
read_row(const HmSideScan *scan)
{
	int format = DatumGetInt32(scan->values[REJECTION_FORMAT_COLUMN]);

	if (format != REJECTION_FORMAT)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("this version of hudimerge cannot read rejected records in format %d",
						format)));
	return (HmRejection){DatumGetInt64(scan->values[REJECTION_AT]),
						 PointerGetDatum(PG_DETOAST_DATUM(scan->values[REJECTION_RECORD])),
						 PointerGetDatum(PG_DETOAST_DATUM(scan->values[REJECTION_SQLSTATE])),
						 PointerGetDatum(PG_DETOAST_DATUM(scan->values[REJECTION_MESSAGE]))};
}

typedef struct Visit
{
	HmRejectionVisitor visit;
	void *arg;
} Visit;

static void
show_row(HmSideScan *scan, void *arg)
{
	Visit *visit = arg;
	HmRejection rejection = read_row(scan);

	visit->visit(&rejection, visit->arg);
}

void
hm_visit_rejected(Oid relid, Snapshot snapshot, HmRejectionVisitor visit, void *arg)
{
	visit_rows(relid, snapshot, show_row, &(Visit){visit, arg});
}

typedef struct Deletion
{
	Jsonb *key;	   /* NULL for all */
	List *columns; /* the key's Form_pg_attributes */
	int64 count;
} Deletion;

static void
delete_row(HmSideScan *scan, void *arg)
{
	Deletion *deletion = arg;

	if (deletion->key != NULL &&
		!hm_record_has_key(DatumGetJsonbP(read_row(scan).record), deletion->key, deletion->columns))
		return;
	hm_side_delete(scan, GetCurrentCommandId(true));
	deletion->count++;
}

int64
hm_clear_rejected(Oid relid, Snapshot snapshot)
{
	Deletion deletion = {NULL};

	visit_rows(relid, snapshot, delete_row, &deletion);
	return deletion.count;
}

static List *
key_columns(Oid relid)
{
	Relation rel = relation_open(relid, NoLock);
	const HmRule *rule = hm_rule_of_table(rel);
	TupleDesc desc = CreateTupleDescCopy(rule->desc);
	List *columns = NIL;

	for (int i = 0; i < rule->nkeys; i++)
		columns = lappend(columns, TupleDescAttr(desc, rule->key[i] - 1));
	relation_close(rel, NoLock);
	return columns;
}

bool
hm_forget_rejected(Oid relid, Jsonb *key)
{
	List *family = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE
					   ? find_all_inheritors(relid, NoLock, NULL)
					   : list_make1_oid(relid);
	Deletion deletion = {key, key_columns(relid)};
	ListCell *cell;

	if (get_rel_relispartition(relid))
		family = list_concat(family, get_partition_ancestors(relid));
	foreach (cell, family)
		visit_rows(lfirst_oid(cell), SnapshotSelf, delete_row, &deletion);
	return deletion.count > 0;
}
