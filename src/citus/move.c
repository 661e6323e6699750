/*
 * move.c
 *	  Marks for the new placements of a table that stays distributed.
 *
 * When Citus's function returns, its transaction still blocks writes to the shard, and the old
 * placement is dropped only after the commit.  So whatever the transfer mode, both have their final
 * rows, and the marks can be copied in one pass.  That is done outside the transaction, as it was
 * for the rows.  If it fails, so does the move, and Citus drops the new placement.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "citus/call.h"
#include "citus/carry.h"
#include "citus/move.h"
#include "ddl/tables.h"
#include "merge/missing.h"
#include "rule/columns.h"
#include "rule/rule.h"
#include "rule/settings.h"
#include "storage/side_table.h"
#include "util/distributed.h"
#include "util/relation.h"
#include "util/setting.h"

#define MARKS_PER_COMMAND 20000
#define BYTES_PER_PASS (64 * 1024 * 1024)

typedef struct Placement
{
	char *name; /* qualified and quoted */
	char *host;
	int port;
} Placement;

#define PLACEMENTS                                                                                 \
	"SELECT logicalrelid::oid::int8 AS relid, shardid, groupid, "                                  \
	"       CASE partmethod WHEN 'h' THEN shardminvalue::int END AS first, "                       \
	"       CASE partmethod WHEN 'h' THEN shardmaxvalue::int END AS last "                         \
	"FROM pg_dist_placement JOIN pg_dist_shard USING (shardid) "                                   \
	"JOIN pg_dist_partition USING (logicalrelid)"

static const char *const placements_query = "SELECT jsonb_agg(p) FROM (" PLACEMENTS ") p";

/*
 * Given the earlier placements, the new ones, each with a source: another placement of its shard,
 * or one of a shard that is gone and covered its hashes.
 */
static const char *const transfers_query =
	"WITH old AS (SELECT * FROM jsonb_to_recordset($1) "
	"             AS (relid int8, shardid int8, groupid int, first int, last int)), "
	"now AS (" PLACEMENTS "), "
	"new AS (SELECT * FROM now WHERE NOT EXISTS ( "
	"    SELECT FROM old WHERE old.shardid = now.shardid AND old.groupid = now.groupid)), "
	"gone AS (SELECT * FROM old WHERE NOT EXISTS (SELECT FROM now WHERE shardid = old.shardid)), "
	"pairs AS (SELECT new.*, old.shardid AS from_shard, old.groupid AS from_group "
	"          FROM new JOIN old USING (shardid) "
	"          UNION ALL "
	"          SELECT new.*, gone.shardid, gone.groupid FROM new JOIN gone USING (relid) "
	"          WHERE gone.first IS NULL OR new.first BETWEEN gone.first AND gone.last), "
	"nodes AS (SELECT * FROM pg_dist_node WHERE noderole = 'primary') "
	"SELECT DISTINCT ON (p.shardid, p.groupid) p.relid, p.from_shard, s.nodename, s.nodeport, "
	"       p.shardid, t.nodename, t.nodeport, p.first, p.last "
	"FROM pairs p JOIN nodes s ON s.groupid = p.from_group JOIN nodes t ON t.groupid = p.groupid "
	"ORDER BY p.shardid, p.groupid, s.isactive DESC, s.groupid";

enum
{
	TRANSFER_TABLE = 1,
	TRANSFER_SOURCE, /* shard, host and port */
	TRANSFER_TARGET = TRANSFER_SOURCE + 3,
	TRANSFER_FIRST_HASH = TRANSFER_TARGET + 3,
	TRANSFER_LAST_HASH
};

/* shard_name() knows only the shards that exist, so this follows Citus's rule for long names. */
char *
hm_name_with_number(const char *name, uint64 number)
{
	char *suffix = psprintf("_" UINT64_FORMAT, number);
	int length = (int) strlen(name);
	int room = NAMEDATALEN - (int) strlen(suffix);

	if (length < room)
		return psprintf("%s%s", name, suffix);
	return psprintf("%.*s_%.8x%s", pg_mbcliplen(name, length, room - 10), name,
					hash_bytes((const unsigned char *) name, length), suffix);
}

bool
hm_may_have_placed_shards(void)
{
	Oid catalog = get_relname_relid("pg_dist_placement", PG_CATALOG_NAMESPACE);

	return OidIsValid(catalog) && hm_holds_relation_lock(catalog, RowExclusiveLock);
}

/*
 * Run a command on a placement's node, in a transaction of its own, and return its one value.  It
 * is given as for an HmShardCall.  The caller is connected to SPI.
 */
static char *
run_at(const Placement *placement, const char *query, List *arguments)
{
	MemoryContext caller = CurrentMemoryContext;
	char *result;
	bool isnull;

	if (SPI_execute_with_args(
			"SELECT success, result FROM master_run_on_worker(ARRAY[$1], ARRAY[$2], "
			"ARRAY[format($3, VARIADIC $4)], false)",
			4, (Oid[]){TEXTOID, INT4OID, TEXTOID, TEXTARRAYOID},
			(Datum[]){CStringGetTextDatum(placement->host), Int32GetDatum(placement->port),
					  CStringGetTextDatum(query), hm_text_array(lcons(placement->name, arguments))},
			NULL, false, 0) != SPI_OK_SELECT ||
		SPI_processed != 1)
		elog(ERROR, "could not run a command on another node");
	MemoryContextSwitchTo(caller);
	result = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 2);
	if (!DatumGetBool(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not carry tombstones and column versions with shard %s on %s:%d: %s",
					   placement->name, placement->host, placement->port, result));
	SPI_freetuptable(SPI_tuptable);
	return result;
}

static Placement
read_placement(Oid relid, HeapTuple row, TupleDesc desc, int column)
{
	bool isnull;
	int64 shard = DatumGetInt64(SPI_getbinval(row, desc, column, &isnull));

	return (Placement){quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
												  hm_name_with_number(get_rel_name(relid), shard)),
					   SPI_getvalue(row, desc, column + 1),
					   DatumGetInt32(SPI_getbinval(row, desc, column + 2, &isnull))};
}

/* Is a target's place among partitions still uncommitted, as after a split that blocks writes? */
static bool
is_being_attached(Oid relid, const Placement *target)
{
	if (!get_rel_relispartition(relid) && find_inheritance_children(relid, NoLock) == NIL)
		return false;
	return strcmp(run_at(target,
						 "SELECT EXISTS (SELECT FROM pg_catalog.pg_inherits "
						 "WHERE %L::pg_catalog.regclass IN (inhrelid, inhparent))",
						 NIL),
				  "f") == 0;
}

/*
 * This transaction has locked other connections out of such a target.  So fetch the marks, and send
 * them on as part of it.  A connection gives only one value, so many marks take several passes.
 */
static void
carry_through_here(Oid relid, const Placement *source, char *condition)
{
	MemoryContext per_pass =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge marks", ALLOCSET_DEFAULT_SIZES);
	int npasses = pg_strtoint32(run_at(source,
									   "SELECT coalesce(sum(octet_length(m::text)) / %2$s + 1, 0) "
									   "FROM hudimerge.local_marks(%1$L) m WHERE %3$s",
									   list_make2(psprintf("%d", BYTES_PER_PASS), condition)));

	for (int pass = 0; pass < npasses; pass++)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_pass);
		char *marks =
			run_at(source,
				   "SELECT coalesce(array_agg(ROW(format, '', '', key, kind, column_name, "
				   "to_jsonb(sent_at) #>> '{}', \"values\")), '{}') FROM hudimerge.local_marks(%L) "
				   "WHERE %s AND abs(hashtext(key::text) %% %s) = %s",
				   list_make3(condition, psprintf("%d", npasses), psprintf("%d", pass)));

		hm_spread_marks(relid, marks);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_pass);
	}
	MemoryContextDelete(per_pass);
}

/* A condition on a mark: it is a floor, or its key's column has a hash in this range. */
static char *
in_range(Oid relid, AttrNumber column, int32 first, int32 last)
{
	return psprintf("CASE WHEN key = '{}' THEN true "
					"ELSE worker_hash((jsonb_object(key) ->> %s)::%s) BETWEEN %d AND %d END",
					quote_literal_cstr(get_attname(relid, column, false)),
					format_type_extended(get_atttype(relid, column), -1,
										 FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY),
					first, last);
}

/* Is it a leaf with a column before this one that COPY leaves out? */
static bool
follows_uncopied_column(Oid relid, AttrNumber column)
{
	Relation rel = relation_open(relid, AccessShareLock);
	bool found = false;

	for (int i = 0; rel->rd_rel->relkind == RELKIND_RELATION && i < column - 1; i++)
		found |= TupleDescAttr(RelationGetDescr(rel), i)->attisdropped ||
				 TupleDescAttr(RelationGetDescr(rel), i)->attgenerated != '\0';
	relation_close(rel, NoLock);
	return found;
}

/*
 * After such a column, Citus 13 can split a shard by the values of the wrong one.  A key's row
 * would then be on one shard, and its marks and later records on another.
 */
static void
check_split(Oid relid, AttrNumber column, const Placement *target, bool is_locked, int32 first,
			int32 last)
{
	const char *query = "SELECT pg_catalog.count(*) FROM %1$s WHERE %1$L = %2$L AND %3$s";
	List *arguments;
	List *counts;
	ListCell *cell;

	if (!follows_uncopied_column(relid, column))
		return;
	arguments = list_make2(
		target->name, psprintf("pg_catalog.worker_hash(%s) NOT BETWEEN %d AND %d",
							   quote_identifier(get_attname(relid, column, false)), first, last));
	counts = is_locked ? hm_ask_shards(&(HmShardCall){relid, false, NULL, query, arguments})
					   : list_make1(run_at(target, query, arguments));
	foreach (cell, counts)
		if (strcmp(lfirst(cell), "0") != 0)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot split a shard of table \"%s\"", get_rel_name(relid)),
					errdetail("Citus put rows on the wrong shard, because a dropped or generated "
							  "column comes before the distribution column."),
					errhint("Use alter_distributed_table() to change the number of shards."));
}

static void
carry(Oid relid, HeapTuple row, TupleDesc desc)
{
	Placement source = read_placement(relid, row, desc, TRANSFER_SOURCE);
	Placement target = read_placement(relid, row, desc, TRANSFER_TARGET);
	bool has_no_range;
	int32 first = DatumGetInt32(SPI_getbinval(row, desc, TRANSFER_FIRST_HASH, &has_no_range));
	int32 last = DatumGetInt32(SPI_getbinval(row, desc, TRANSFER_LAST_HASH, &has_no_range));
	bool is_split = strcmp(source.name, target.name) != 0 && !has_no_range;
	AttrNumber column = hm_distribution_column(relid);
	List *arguments = list_make3(target.name, target.host, psprintf("%d", target.port));

	hm_side_require(HM_FLOORS, "a distributed table");
	if (is_split && is_being_attached(relid, &target))
	{
		/* The locks are held by the first connection to each node, so use no other. */
		hm_set_for_now("citus.multi_shard_modify_mode", "sequential");
		check_split(relid, column, &target, true, first, last);
		carry_through_here(relid, &source, in_range(relid, column, first, last));
		return;
	}
	if (is_split)
		check_split(relid, column, &target, false, first, last);
	arguments = list_concat(arguments, list_make3(is_split ? get_attname(relid, column, false) : "",
												  psprintf("%d", first), psprintf("%d", last)));
	if (strcmp(
			run_at(&source, "SELECT hudimerge.send_marks(%L, %L, %L, %L, %L, %L, %L)", arguments),
			"t") != 0)
		hm_refuse_uncopyable_rows(relid, "use logical replication for a shard of table",
								  "Use shard_transfer_mode = 'block_writes'.");
}

/* Run a query as of one command of this transaction. */
static SPITupleTable *
query_at(const char *sql, Datum argument, Snapshot snapshot, CommandId cid)
{
	SPIPlanPtr plan = SPI_prepare(sql, 1, (Oid[]){JSONBOID});

	snapshot->curcid = cid;
	if (plan == NULL || SPI_execute_snapshot(plan, &argument, argument != 0 ? " " : "n", snapshot,
											 InvalidSnapshot, true, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not read the placements of shards");
	return SPI_tuptable;
}

bool
hm_carry_to_new_placements(CommandId since)
{
	int level = NewGUCNestLevel();
	SPITupleTable *rows;
	Snapshot snapshot;
	bool found = false;
	bool isnull;
	Datum old;

	hm_set_for_now("search_path", "pg_catalog, pg_temp");
	hm_set_for_now("jit", "off");
	SPI_connect();

	/* Both queries see the same of other transactions. */
	PushCopiedSnapshot(GetLatestSnapshot());
	snapshot = GetActiveSnapshot();
	rows = query_at(placements_query, (Datum) 0, snapshot, since);
	old = SPI_getbinval(rows->vals[0], rows->tupdesc, 1, &isnull);
	rows =
		query_at(transfers_query, isnull ? (Datum) 0 : old, snapshot, GetCurrentCommandId(false));
	PopActiveSnapshot();

	for (uint64 i = 0; i < rows->numvals; i++)
	{
		Oid relid = (Oid) DatumGetInt64(
			SPI_getbinval(rows->vals[i], rows->tupdesc, TRANSFER_TABLE, &isnull));

		if (!hm_has_rule(relid))
			continue;
		carry(relid, rows->vals[i], rows->tupdesc);
		found = true;
	}
	SPI_finish();
	AtEOXact_GUC(true, level);
	return found;
}

/* The query for a shard's marks, as text.  With a column, only those in a range of its hashes. */
static char *
marks_query(Oid shard, const char *column, int32 first, int32 last)
{
	char *all = psprintf("SELECT m::text FROM hudimerge.local_marks(%u) m", shard);

	if (column[0] == '\0')
		return all;
	if (get_attnum(shard, column) == InvalidAttrNumber)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" does not exist", column));
	return psprintf("%s WHERE %s", all, in_range(shard, get_attnum(shard, column), first, last));
}

/* A condition on a row: it has a value in a group whose ordering column is NULL. */
static char *
has_unordered_value(const HmRule *rule)
{
	StringInfoData condition;

	initStringInfo(&condition);
	appendStringInfoString(&condition, "false");
	for (AttrNumber attnum = 1; attnum <= rule->desc->natts; attnum++)
	{
		AttrNumber group = hm_rule_group_of(rule, attnum);
		NullableDatum blank;
		char *type_name;
		Oid type;

		if (group == InvalidAttrNumber || group == attnum)
			continue;
		blank = hm_constant_default(rule->desc, attnum);
		type = getBaseType(TupleDescAttr(rule->desc, attnum - 1)->atttypid);
		type_name =
			format_type_extended(type, -1, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);
		appendStringInfo(&condition,
						 " OR pg_catalog.num_nulls(%s) = 1 AND "
						 "pg_catalog.record_image_ne(ROW(%s::%s), ROW(%s::%s))",
						 quote_identifier(hm_column_name(rule->desc, group)),
						 quote_identifier(hm_column_name(rule->desc, attnum)), type_name,
						 blank.isnull ? "NULL"
									  : quote_literal_cstr(hm_value_as_text(type, blank.value)),
						 type_name);
	}
	return condition.data;
}

/* Has the target as many rows that meet a condition as the shard has in the target's range? */
static bool
counts_agree(Relation shard, const Placement *target, const char *range, char *condition)
{
	char *arrived =
		run_at(target, "SELECT pg_catalog.count(*) FROM %s WHERE %s", list_make1(condition));

	if (SPI_execute(psprintf("SELECT count(*) FROM %s WHERE %s AND (%s)", hm_relation_in_sql(shard),
							 range, condition),
					false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not count the rows of a shard");
	return strcmp(SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1), arrived) == 0;
}

/*
 * Under logical replication the target took the rows as records.  So it has lost any whose delete
 * column is set, and the values of groups whose ordering column is NULL.  Compare the counts. Under
 * event time each lost row has left a tombstone, so a target without tombstones has lost none.
 */
static bool
rows_have_arrived(Oid shard, const Placement *target, const char *column, int32 first, int32 last)
{
	Relation rel = hm_open_named_relation(shard, AccessShareLock);
	const HmRule *rule = hm_rule_of_table(rel);
	bool is_leaf = rel->rd_rel->relkind == RELKIND_RELATION;
	const char *range = "true";
	bool arrived = true;

	if (column[0] != '\0')
		range =
			psprintf("worker_hash(%s) BETWEEN %d AND %d", quote_identifier(column), first, last);
	if (is_leaf && hm_rule_has_delete_column(rule) &&
		(rule->mode != HM_EVENT_TIME ||
		 strcmp(run_at(target, "SELECT hudimerge.count_tombstones(%L)", NIL), "0") != 0))
		arrived = counts_agree(rel, target, range, "true");
	if (is_leaf && arrived && hm_rule_has_groups(rule))
		arrived = counts_agree(rel, target, range, has_unordered_value(rule));
	relation_close(rel, NoLock);
	return arrived;
}

/* The target may have made marks of its own from the rows, so it is cleared first. */
static void
send_marks(const char *query, const Placement *target)
{
	MemoryContext per_fetch =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge marks", ALLOCSET_DEFAULT_SIZES);
	Portal cursor =
		SPI_cursor_open_with_args(NULL, query, 0, NULL, NULL, NULL, false, CURSOR_OPT_NO_SCROLL);
	uint64 count = MARKS_PER_COMMAND;

	for (bool is_first = true; count == MARKS_PER_COMMAND; is_first = false)
	{
		List *marks = NIL;
		MemoryContext caller;

		SPI_cursor_fetch(cursor, true, MARKS_PER_COMMAND);
		count = SPI_processed;
		caller = MemoryContextSwitchTo(per_fetch);
		for (uint64 i = 0; i < count; i++)
			marks = lappend(marks, SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1));
		SPI_freetuptable(SPI_tuptable);

		if (is_first)
			(void) run_at(target, HM_CLEAR_MARKS_QUERY, list_make1(count > 0 ? "true" : "false"));
		if (count > 0)
			(void) run_at(target, "SELECT hudimerge.put_marks(%L, %L)",
						  list_make1(hm_value_as_text(TEXTARRAYOID, hm_text_array(marks))));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_fetch);
	}
	SPI_cursor_close(cursor);
}

PG_FUNCTION_INFO_V1(hm_sql_send_marks);

/* The source's side.  Returns false, with nothing sent, if the target has lost values. */
Datum
hm_sql_send_marks(PG_FUNCTION_ARGS)
{
	Oid shard = PG_GETARG_OID(0);
	Placement target = {text_to_cstring(PG_GETARG_TEXT_PP(1)),
						text_to_cstring(PG_GETARG_TEXT_PP(2)), PG_GETARG_INT32(3)};
	char *column = text_to_cstring(PG_GETARG_TEXT_PP(4));
	int32 first = PG_GETARG_INT32(5);
	int32 last = PG_GETARG_INT32(6);
	int level = hm_fix_value_styles();
	bool arrived;

	if (!hm_has_rule(shard))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("relation %u is not a hudimerge table", shard));
	hm_set_for_now("search_path", "pg_catalog, pg_temp");
	SPI_connect();
	arrived = rows_have_arrived(shard, &target, column, first, last);
	if (arrived)
		send_marks(marks_query(shard, column, first, last), &target);
	SPI_finish();
	AtEOXact_GUC(true, level);
	PG_RETURN_BOOL(arrived);
}
