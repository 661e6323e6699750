/*
 * inherit.c
 *	  Partitions and inheritance.
 *
 * A partitioned table has a rule exactly if it has a rule constraint, on every version of
 * PostgreSQL: it is never given the access method.  Its partitions inherit the rule constraint, and
 * must all be hudimerge tables or foreign ones.  A partitioned table without a rule constraint may
 * hold tables of any kind, each with its own rule, as it does while a dump that adds the rule
 * constraint last is restored.
 *
 * Plain inheritance passes on neither the key nor the rule that goes with it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "ddl/convert_storage.h"
#include "ddl/ddl.h"
#include "ddl/fold.h"
#include "ddl/history.h"
#include "ddl/inherit.h"
#include "ddl/run_alter.h"
#include "ddl/tables.h"
#include "ddl/write_constraint.h"
#include "rule/constraint.h"
#include "rule/find_key.h"

static int
compare_by_name(const void *a, const void *b, void *desc)
{
	const HmListedColumn *left = lfirst((const ListCell *) a);
	const HmListedColumn *right = lfirst((const ListCell *) b);

	return strcmp(hm_column_name(desc, left->attnum), hm_column_name(desc, right->attnum));
}

/* An option's value in force, in a form that is the same for two tables if it means the same. */
static const char *
comparable_value(HmSettings *in_force, HmOptionId id, TupleDesc desc)
{
	List *columns = in_force->of[id].columns;

	if (in_force->of[id].origin == HM_UNSET)
		return "not set";
	if (hm_options[id].kind == HM_KIND_COLUMN_WORDS)
		qsort_arg(list_head(columns), list_length(columns), sizeof(ListCell), compare_by_name,
				  desc);
	return psprintf("'%s'", hm_setting_to_text(in_force, id, desc));
}

/* Raise an error, naming the option, unless the two tables have the same options in force. */
static void
require_same_rule(Relation parent, Relation child)
{
	TupleDesc parent_desc = RelationGetDescr(parent);
	TupleDesc child_desc = RelationGetDescr(child);
	HmSettings *wanted = hm_settings_in_force(hm_settings_of_table(parent), parent_desc);
	HmSettings *found = hm_settings_in_force(hm_settings_of_table(child), child_desc);

	/*
	 * Skip the payload option: it is only shorthand for the options compared here.  The layout
	 * becomes the parent's.
	 */
	for (int id = HM_OPT_MERGE_MODE; id < HM_OPT_NOT_NULL; id++)
	{
		const char *wanted_value = comparable_value(wanted, id, parent_desc);
		const char *found_value = comparable_value(found, id, child_desc);

		if (id != HM_OPT_BASE_LAYOUT && strcmp(wanted_value, found_value) != 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
					errmsg("table \"%s\" has another rule than \"%s\"",
						   RelationGetRelationName(child), RelationGetRelationName(parent)),
					errdetail("Option \"%s\" is %s for it, and %s for the partitioned table.",
							  hm_options[id].name, found_value, wanted_value),
					errhint("Give it the same options with ALTER TABLE ... SET first."));
	}
}

/*
 * Give a table its future parent's rule constraint.  ATTACH PARTITION requires identical
 * constraints, but one rule can be written in several ways.  Raises an error if it has another
 * rule.
 */
static void
give_rule_constraint_of(Oid parent_id, Oid child_id)
{
	Relation parent = relation_open(parent_id, NoLock);
	Relation child = relation_open(child_id, NoLock);
	HmSettings *settings = hm_settings_of_table(parent);
	TupleDesc desc = CreateTupleDescCopy(RelationGetDescr(parent));

	if (hm_has_rule(child_id))
		require_same_rule(parent, child);
	relation_close(child, NoLock);
	relation_close(parent, NoLock);
	hm_write_rule_constraint(child_id, settings, desc, HM_RULE_CONSTRAINT_ALWAYS);
}

/* Set the NOT NULL constraints that the parent has only for the sake of its rule. */
static void
give_not_null_of(Oid parent_id, Oid child_id)
{
	Relation parent = relation_open(parent_id, NoLock);
	List *columns = hm_settings_of_table(parent)->of[HM_OPT_NOT_NULL].columns;
	ListCell *cell;

	relation_close(parent, NoLock);
	foreach (cell, columns)
		hm_alter_table(child_id, AT_SetNotNull,
					   get_attname(parent_id, ((HmListedColumn *) lfirst(cell))->attnum, false),
					   NULL);
}

/*
 * Give the parent's rule to a table that has none, and convert its heaps.  Tools such as pg_partman
 * make a partition with CREATE TABLE ... LIKE, which does not copy the access method.  'with_rule'
 * are those of its own partitions that have a rule, which must be the same.
 */
static void
convert_to_rule_of(Oid parent, Oid child, List *with_rule)
{
	List *heaps = hm_heaps_to_convert(child);
	ListCell *cell;

	foreach (cell, with_rule)
		if (!hm_inherits_rule(lfirst_oid(cell)))
			give_rule_constraint_of(parent, lfirst_oid(cell));
	give_not_null_of(parent, child);
	give_rule_constraint_of(parent, child);
	hm_convert_heaps(heaps);
	ereport(NOTICE, errmsg("converting \"%s\" to a hudimerge table with the rule of \"%s\"",
						   get_rel_name(child), get_rel_name(parent)));
}

static bool
has_second_unique_index(Oid relid)
{
	Relation rel = relation_open(relid, NoLock);
	bool found = false;
	ListCell *cell;

	foreach (cell, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		found |= !index->rd_index->indisprimary &&
				 (index->rd_index->indisunique || index->rd_index->indisexclusion);
		index_close(index, AccessShareLock);
	}
	relation_close(rel, NoLock);
	return found;
}

/* Under a merge_key, a primary key that comes from the parent makes its columns insert-only. */
static bool
any_has_merge_key(List *relids)
{
	ListCell *cell;

	foreach (cell, relids)
		if (hm_read_rule(lfirst_oid(cell))->has_merge_key)
			return true;
	return false;
}

void
hm_before_attach(HmDdl *ddl, Oid parent, RangeVar *partition)
{
	Oid child = RangeVarGetRelid(partition, NoLock, true);
	const HmRule *rule;
	List *with_rule;
	char relkind;

	if (!OidIsValid(child) || (!hm_has_rule(parent) && hm_family(child, NoLock) == NIL))
		return;

	/* A writer of a global key looks for it in every partition, and must not miss the new one. */
	rule = hm_has_rule(parent) ? hm_read_rule(parent) : NULL;
	if (rule != NULL && rule->key_is_global)
		LockRelationOid(hm_root_of_rule(parent), ShareRowExclusiveLock);
	child = RangeVarGetRelidExtended(partition, AccessExclusiveLock, 0,
									 RangeVarCallbackOwnsRelation, NULL);

	/* Leave it to PostgreSQL to report a table that cannot be attached. */
	relkind = get_rel_relkind(child);
	if (get_rel_relkind(parent) != RELKIND_PARTITIONED_TABLE || get_rel_relispartition(child) ||
		(relkind != RELKIND_PARTITIONED_TABLE && relkind != RELKIND_RELATION &&
		 relkind != RELKIND_FOREIGN_TABLE) ||
		(relkind != RELKIND_PARTITIONED_TABLE && find_inheritance_children(child, NoLock) != NIL))
		return;

	with_rule = hm_family(child, AccessExclusiveLock);
	hm_fold_tables(with_rule, any_has_merge_key(with_rule) || has_second_unique_index(parent)
								  ? HM_INTO_HEAP
								  : HM_INTO_BASE);
	if (rule != NULL && (hm_has_rule(child) || relkind == RELKIND_FOREIGN_TABLE))
		give_rule_constraint_of(parent, child);
	else if (rule != NULL)
		convert_to_rule_of(parent, child, with_rule);

	ddl->new_partitions = list_make1_oid(child);
	ddl->to_check = hm_family(child, NoLock);
	ddl->builds_indexes = true;
	hm_history_before_attach(parent, ddl->to_check);
}

void
hm_before_inherit(RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);
	Relation parent;
	HmSettings *settings;
	TupleDesc desc;

	if (!hm_uses_access_method(relid))
		return;
	relid = RangeVarGetRelidExtended(name, ShareUpdateExclusiveLock, 0,
									 RangeVarCallbackOwnsRelation, NULL);
	if (!hm_uses_access_method(relid) || get_rel_relispartition(relid))
		return;

	parent = relation_open(relid, NoLock);
	settings = hm_settings_of_table(parent);
	desc = CreateTupleDescCopy(RelationGetDescr(parent));
	relation_close(parent, NoLock);
	hm_write_rule_constraint(relid, settings, desc, HM_RULE_CONSTRAINT_NOT_INHERITED);
}
