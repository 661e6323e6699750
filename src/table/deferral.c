/*
 * deferral.c
 *	  Which tables let records wait in the delta.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/index.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "rule/columns.h"
#include "storage/side_table.h"
#include "table/deferral.h"
#include "table/key_index.h"
#include "table/record_check.h"

#define COLUMN_BIT(attnum) ((attnum) -FirstLowInvalidHeapAttributeNumber)

static Bitmapset *
columns_of(Node *expression)
{
	Bitmapset *columns = NULL;

	pull_varattnos(expression, 1, &columns);
	return columns;
}

static Bitmapset *
columns_of_index(const IndexInfo *index)
{
	Bitmapset *columns = bms_join(columns_of((Node *) index->ii_Expressions),
								  columns_of((Node *) index->ii_Predicate));

	for (int i = 0; i < index->ii_NumIndexAttrs; i++)
		if (index->ii_IndexAttrNumbers[i] != InvalidAttrNumber)
			columns = bms_add_member(columns, COLUMN_BIT(index->ii_IndexAttrNumbers[i]));
	return columns;
}

/* Can merging give this column a value that no record had? */
static bool
makes_new_values(const HmRule *rule, AttrNumber attnum)
{
	return rule->column_merge != NULL && (rule->column_merge[attnum - 1] == HM_COLUMN_SUM ||
										  rule->column_merge[attnum - 1] == HM_COLUMN_UNION);
}

/*
 * A number for where a merged row gets this column from.  Columns with the same number always come
 * from one record.
 */
static int
source_of(const HmRule *rule, AttrNumber attnum)
{
	if (hm_rule_is_insert_only(rule, attnum))
		return -1;
	if (hm_rule_group_of(rule, attnum) != InvalidAttrNumber)
		return hm_rule_group_of(rule, attnum);
	return hm_rule_is_partial(rule) || rule->column_merge != NULL || rule->mode == HM_CUSTOM
			   ? attnum
			   : 0;
}

/* Can a merged row hold a combination of these columns that no record had? */
static bool
merging_can_mix(const HmRule *rule, const Bitmapset *columns)
{
	bool whole_row = bms_is_member(COLUMN_BIT(0), columns);
	List *sources = NIL;

	if (hm_rule_picks_a_record(rule))
		return false;
	for (AttrNumber attnum = 1; attnum <= rule->desc->natts; attnum++)
	{
		if (!(whole_row || bms_is_member(COLUMN_BIT(attnum), columns)) ||
			hm_rule_is_key(rule, attnum))
			continue;
		sources = list_append_unique_int(sources, source_of(rule, attnum));
		if (makes_new_values(rule, attnum) || list_length(sources) > 1)
			return true;
	}
	return false;
}

/* Make the table merge on write.  The first reason given is the one that is kept. */
static void
require(HmTable *table, bool record_at_a_time, const char *reason)
{
	if (table->merges_on_write_because == NULL)
		table->merges_on_write_because = reason;
	table->record_at_a_time |= record_at_a_time;
}

static Node *
stored_expression(Relation index, AttrNumber column)
{
	bool isnull;
	Datum stored = SysCacheGetAttr(INDEXRELID, index->rd_indextuple, column, &isnull);

	return isnull ? NULL : stringToNode(TextDatumGetCString(stored));
}

/*
 * An index's columns, expressions and predicate as stored.  BuildIndexInfo() will not do: it would
 * inline SQL functions, under this session's search_path.
 */
static IndexInfo *
describe_index(Relation index)
{
	IndexInfo *info = BuildDummyIndexInfo(index);

	info->ii_Expressions = (List *) stored_expression(index, Anum_pg_index_indexprs);
	info->ii_Predicate =
		make_ands_implicit((Expr *) stored_expression(index, Anum_pg_index_indpred));
	return info;
}

static bool
is_user_function(Oid function, void *context)
{
	return function >= FirstGenbkiObjectId;
}

static bool
runs_user_code(Node *node, void *context)
{
	return node != NULL &&
		   (IsA(node, CoerceToDomain) || check_functions_in_node(node, is_user_function, context) ||
			expression_tree_walker(node, runs_user_code, context));
}

/*
 * A btree can be made on any array or composite, and finds out only when it has two values that
 * their parts have no order.  A scan sorts pending rows as the index would, and so would fail too.
 */
static bool
may_fail_to_compare(Relation index)
{
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		Oid compare = index->rd_rel->relam == BTREE_AM_OID
						  ? index_getprocid(index, (AttrNumber) (i + 1), BTORDER_PROC)
						  : InvalidOid;
		Oid type = TupleDescAttr(RelationGetDescr(index), i)->atttypid;

		if ((compare == F_BTARRAYCMP || compare == F_BTRECORDCMP) &&
			!OidIsValid(lookup_type_cache(type, TYPECACHE_CMP_PROC)->cmp_proc))
			return true;
	}
	return false;
}

/* Before PostgreSQL 17, only the partitioned table's column says that it is an identity. */
static bool
is_generated_always(const HmTable *table, AttrNumber attnum)
{
	Oid root = table->ancestors != NIL ? llast_oid(table->ancestors) : table->relid;
	HeapTuple tuple = SearchSysCacheCopyAttName(root, hm_column_name(table->rule->desc, attnum));

	return HeapTupleIsValid(tuple) &&
		   ((Form_pg_attribute) GETSTRUCT(tuple))->attidentity == ATTRIBUTE_IDENTITY_ALWAYS;
}

/* Is a unique index led by an id that a row gets from its sequence, once? */
static bool
is_on_identity(const HmTable *table, Relation index, const IndexInfo *info)
{
	AttrNumber attnum = info->ii_IndexAttrNumbers[0];

	return attnum > 0 && index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indimmediate &&
		   info->ii_Predicate == NIL && index->rd_indoption[0] == 0 &&
		   index->rd_opfamily[0] == INTEGER_BTREE_FAM_OID &&
		   hm_rule_is_insert_only(table->rule, attnum) && is_generated_always(table, attnum) &&
		   !merging_can_mix(table->rule, columns_of_index(info));
}

/* Require merge on write if an index could reject a merged row, and collect index_checks. */
static void
consider_indexes(HmTable *table, Relation rel)
{
	ListCell *cell;

	foreach (cell, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		IndexInfo *info = describe_index(index);

		table->index_checks = lappend(table->index_checks, info);
		table->indexes_run_user_code |= runs_user_code((Node *) info->ii_Expressions, NULL) ||
										runs_user_code((Node *) info->ii_Predicate, NULL);

		/* Whether these are violated depends on the order in which keys are written. */
		if (index->rd_index->indisexclusion)
			require(table, true, "it has an exclusion constraint");
		else if (index->rd_index->indisunique && is_on_identity(table, index, info) &&
				 (table->identity_column == InvalidAttrNumber ||
				  table->identity_column == info->ii_IndexAttrNumbers[0]))
		{
			table->identity_column = info->ii_IndexAttrNumbers[0];
			if (index->rd_index->indisvalid)
				table->identity_index = RelationGetRelid(index);
		}
		else if (index->rd_index->indisunique && !hm_index_is_key(table, index))
			require(table, true, "it has a second unique constraint");
		else if (index->rd_rel->relam >= FirstGenbkiObjectId)
			require(table, false, "it has an index of a kind whose limits are unknown");
		else if (may_fail_to_compare(index))
			require(table, false, "an index covers values that cannot all be compared");
		else if (merging_can_mix(table->rule, columns_of_index(info)))
			require(table, false, "an index covers columns that merging combines");
		else if (index->rd_rel->relam != BTREE_AM_OID)
			table->heap_base_because = "it has an index that is not a btree";
		index_close(index, AccessShareLock);
	}
	if (table->identity_column != InvalidAttrNumber && !OidIsValid(table->identity_index))
		require(table, true, "it has a second unique constraint");
}

/* Is this a stored generated column that reads some column outside the key? */
static bool
is_generated_from_values(const HmRule *rule, Relation rel, AttrNumber attnum)
{
	Bitmapset *inputs;

	if (TupleDescAttr(RelationGetDescr(rel), attnum - 1)->attgenerated !=
		ATTRIBUTE_GENERATED_STORED)
		return false;
	inputs = columns_of(build_column_default(rel, attnum));
	for (int i = 0; i < rule->nkeys; i++)
		inputs = bms_del_member(inputs, COLUMN_BIT(rule->key[i]));
	return !bms_is_empty(inputs);
}

/* Can a record leave a column out, and yet have a value there that is not NULL? */
static bool
leaves_out_values(const HmRule *rule)
{
	return rule->partial_update > HM_PARTIAL_IGNORE_NULLS ||
		   rule->missing_column != InvalidAttrNumber;
}

/* Can the column keep a row's value against that of a record which wins? */
static bool
can_keep_older_value(const HmRule *rule, AttrNumber attnum)
{
	return !hm_rule_is_key(rule, attnum) &&
		   (leaves_out_values(rule) || hm_rule_is_insert_only(rule, attnum) ||
			hm_rule_group_of(rule, attnum) != InvalidAttrNumber ||
			(rule->column_merge != NULL && rule->column_merge[attnum - 1] != HM_COLUMN_PLAIN));
}

static void
consider_foreign_keys(HmTable *table, Relation rel)
{
	const HmRule *rule = table->rule;
	ListCell *cell;

	/* Their triggers are queued as each row is written, while its statement is running. */
	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
		if (RI_FKey_trigger_type(rel->trigdesc->triggers[i].tgfoid) == RI_TRIGGER_PK)
			require(table, true, "a foreign key points at it");

	foreach (cell, RelationGetFKeyList(rel))
	{
		ForeignKeyCacheInfo *foreign_key = lfirst(cell);
		Bitmapset *columns = NULL;
		bool is_computed_again = false;

		for (int i = 0; i < foreign_key->nkeys; i++)
		{
			AttrNumber attnum = foreign_key->conkey[i];

			columns = bms_add_member(columns, COLUMN_BIT(attnum));
			is_computed_again |=
				!hm_rule_picks_a_record(rule) && is_generated_from_values(rule, rel, attnum);
			table->groups_have_foreign_key |= hm_rule_group_of(rule, attnum) != InvalidAttrNumber;
			table->references_keep_older_values |= can_keep_older_value(rule, attnum);
		}

		/* A late delete event can also bring back a value whose referenced row has gone. */
		if (rule->mode == HM_CUSTOM || is_computed_again || merging_can_mix(rule, columns) ||
			(rule->mode == HM_EVENT_TIME && leaves_out_values(rule) && hm_rule_has_deletes(rule)))
			require(table, true, "a foreign key covers columns that merging combines");
	}

	/* With no delete column they come only from calls, and so are merged on write by themselves. */
	table->deletes_change_references = table->references_keep_older_values &&
									   rule->mode == HM_EVENT_TIME && leaves_out_values(rule) &&
									   hm_rule_allows_deletes(rule);
}

static bool
has_row_security(Relation rel)
{
	bool found = rel->rd_rel->relrowsecurity;
	ListCell *cell;

	if (found || !rel->rd_rel->relispartition)
		return found;
	foreach (cell, get_partition_ancestors(RelationGetRelid(rel)))
	{
		HeapTuple ancestor = SearchSysCache1(RELOID, ObjectIdGetDatum(lfirst_oid(cell)));

		if (!HeapTupleIsValid(ancestor))
			continue;
		found |= ((Form_pg_class) GETSTRUCT(ancestor))->relrowsecurity;
		ReleaseSysCache(ancestor);
	}
	return found;
}

static bool
is_published(Relation rel)
{
	PublicationDesc publication;

	RelationBuildPublicationDesc(rel, &publication);
	return publication.pubactions.pubinsert || publication.pubactions.pubupdate ||
		   publication.pubactions.pubdelete;
}

/*
 * For each CHECK constraint, and each NOT NULL on a virtual generated column, the stored columns
 * that it reads, as a Bitmapset.  The rule's own constraint simplifies to true, and so reads none.
 */
static List *
inputs_of_checks(Relation rel)
{
	TupleDesc desc = RelationGetDescr(rel);
	List *inputs = NIL;

	for (int i = 0; desc->constr != NULL && i < desc->constr->num_check; i++)
	{
		Node *check = eval_const_expressions(NULL, stringToNode(desc->constr->check[i].ccbin));

#if PG_VERSION_NUM >= 180000
		check = expand_generated_columns_in_expr(check, rel, 1);
#endif
		inputs = lappend(inputs, columns_of(check));
	}
#if PG_VERSION_NUM >= 180000
	for (int i = 0; i < desc->natts; i++)
		if (TupleDescAttr(desc, i)->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL &&
			TupleDescAttr(desc, i)->attnotnull)
			inputs = lappend(inputs, columns_of(build_column_default(rel, i + 1)));
#endif
	return inputs;
}

/* Is no constraint concerned with the values in a column group? */
static bool
groups_are_unconstrained(const HmRule *rule, Relation rel)
{
	Bitmapset *covered = NULL;
	ListCell *cell;

	foreach (cell, inputs_of_checks(rel))
		covered = bms_join(covered, lfirst(cell));
	foreach (cell, RelationGetFKeyList(rel))
		for (int i = 0; i < ((ForeignKeyCacheInfo *) lfirst(cell))->nkeys; i++)
			covered = bms_add_member(covered,
									 COLUMN_BIT(((ForeignKeyCacheInfo *) lfirst(cell))->conkey[i]));

	for (AttrNumber attnum = 1; attnum <= rule->desc->natts; attnum++)
	{
		Form_pg_attribute column = TupleDescAttr(rule->desc, attnum - 1);

		if (hm_rule_group_of(rule, attnum) != InvalidAttrNumber &&
			(column->attnotnull || get_typtype(column->atttypid) == TYPTYPE_DOMAIN ||
			 bms_is_member(COLUMN_BIT(attnum), covered) || bms_is_member(COLUMN_BIT(0), covered)))
			return false;
	}
	return true;
}

/*
 * For a rule that combines records: require merge on write if the combined row could fail where no
 * single record does.
 */
static void
consider_columns(HmTable *table, Relation rel)
{
	const HmRule *rule = table->rule;
	Size widest = hm_header_bytes(rule->desc);
	ListCell *cell;

	for (AttrNumber attnum = 1; attnum <= rule->desc->natts; attnum++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), attnum - 1);

		if (column->attisdropped)
			continue;
		widest += hm_stored_bytes(column, MaxHeapTupleSize);
		if (is_generated_from_values(rule, rel, attnum))
			require(table, false, "a generated column depends on columns that merging combines");
		if (!makes_new_values(rule, attnum))
			continue;
		if (rule->column_merge[attnum - 1] == HM_COLUMN_SUM &&
			(column->atttypid != NUMERICOID || column->atttypmod >= 0))
			require(table, false, "a sum can overflow");
		else if (get_typtype(column->atttypid) == TYPTYPE_DOMAIN)
			require(table, false, "a constraint covers columns that merging combines");
	}
	if (widest > MaxHeapTupleSize)
		require(table, false, "a merged row can be too wide for a page");

	foreach (cell, inputs_of_checks(rel))
		if (merging_can_mix(rule, lfirst(cell)))
			require(table, false, "a constraint covers columns that merging combines");
}

/* The update that added the layouts also added the floors. */
bool
hm_extension_is_updated(void)
{
	return hm_side_exists(HM_FLOORS);
}

void
hm_decide_deferral(HmTable *table, Relation rel)
{
	if (table->rule->mode == HM_CUSTOM)
		require(table, false, "a custom merge function can fail");
	if (table->rule->key_is_global)
		require(table, true, "its key is global");
	if (table->rule->report == HM_REPORT_OUTCOME)
		require(table, true, "it reports outcomes");
	consider_indexes(table, rel);
	consider_foreign_keys(table, rel);
	if (rel->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		require(table, false, "it is temporary");
	else if (rel->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED)
		require(table, false, "it is unlogged");
	else if (is_published(rel))
		require(table, false, "it is in a publication");
	if (has_row_security(rel))
		require(table, false, "it has row security");
	if (!hm_rule_picks_a_record(table->rule))
		consider_columns(table, rel);
	if (table->rule->column_group != NULL)
		table->groups_take_blanks = groups_are_unconstrained(table->rule, rel);
	table->references_can_lose =
		hm_table_defers(table) &&
		(table->references_keep_older_values ||
		 ((table->rule->mode == HM_EVENT_TIME || table->rule->on_tie == HM_TIE_FIRST) &&
		  RelationGetFKeyList(rel) != NIL));
	if (OidIsValid(table->identity_index) && !hm_table_defers(table))
	{
		table->identity_index = InvalidOid;
		table->record_at_a_time = true;
	}

	if (table->rule->base_layout == HM_LAYOUT_HEAP)
		table->heap_base_because = NULL;
	else if (table->rule->table_type == HM_COPY_ON_WRITE)
		table->heap_base_because = "its table_type is cow";
	else if (table->merges_on_write_because != NULL)
		table->heap_base_because = table->merges_on_write_because;
	else if (!hm_extension_is_updated())
		table->heap_base_because = "the extension has not been updated";
}
