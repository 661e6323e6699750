/*
 * convert.c
 *	  Making a hudimerge table of a heap, in place.
 *
 * This is ALTER TABLE ... SET ACCESS METHOD hudimerge, SET (...) without the rewrite.  No event
 * trigger fires, so it pushes its own HmDdl, and makes the checks that end a command.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "ddl/check_table.h"
#include "ddl/convert.h"
#include "ddl/convert_duplicates.h"
#include "ddl/convert_storage.h"
#include "ddl/ddl.h"
#include "ddl/define_rule.h"
#include "ddl/layout.h"
#include "ddl/merge_key.h"
#include "ddl/tables.h"
#include "rule/constraint.h"
#include "rule/find_key.h"
#include "rule/merge_function.h"
#include "util/setting.h"

/* Raise an error if the table, or one of its partitions, has a rule already. */
static void
require_no_rule(Oid relid)
{
	List *tables = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE
					   ? find_all_inheritors(relid, AccessExclusiveLock, NULL)
					   : list_make1_oid(relid);
	ListCell *cell;

	foreach (cell, tables)
		if (hm_has_rule(lfirst_oid(cell)))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("\"%s\" is a hudimerge table already", get_rel_name(lfirst_oid(cell))),
					lfirst_oid(cell) == relid
						? errhint("Change its options with ALTER TABLE ... SET.")
						: errhint("Detach it, convert \"%s\", and attach it again.",
								  get_rel_name(relid)));
}

static HmSettings *
current_settings(Oid relid)
{
	Relation rel = relation_open(relid, NoLock);
	HmSettings *settings = hm_settings_of_table(rel);

	relation_close(rel, NoLock);
	hm_imply_heap_layout(settings);
	return settings;
}

/*
 * The rule that the table is to have, fully checked.  Sets '*gets_key' if the options give it the
 * primary key that it lacks.
 */
static HmRule *
future_rule(Oid relid, List *given, bool *gets_key)
{
	HmSettings *settings = current_settings(relid);
	Relation rel = relation_open(relid, NoLock);
	HmRule *rule;
	int level;

	CheckTableNotInUse(rel, "convert");
	hm_settings_apply(settings, given, CreateTupleDescCopy(RelationGetDescr(rel)));

	/* hm_define_rule() will give the notices. */
	level = NewGUCNestLevel();
	hm_set_for_now("client_min_messages", "warning");
	hm_complete_key_options(settings, rel);
	AtEOXact_GUC(true, level);

	rule = hm_rule_from_settings(settings, RelationGetDescr(rel), rel);
	hm_check_rule(rule, settings);
	if (OidIsValid(rule->merge_function))
		hm_check_may_execute(rule->merge_function);
	*gets_key =
		hm_given_option(given, HM_OPT_PRIMARY_KEY) != NULL && hm_primary_key_columns(rel) == NIL;
	relation_close(rel, NoLock);
	return rule;
}

static List *
add_option(List *given, HmOptionId id, const char *text)
{
	HmGivenOption *option = palloc(sizeof(HmGivenOption));

	*option = (HmGivenOption){id, hm_options[id].name, text};
	return lappend(given, option);
}

/*
 * Define the rule, and send the rows that were taken out.  They are not new records, so they must
 * not fire triggers, meet max_future or show in the history.  Hence the options that have no say in
 * the merge come afterwards, and until then the table merges on write and reports no outcome.
 */
static void
define_rule_around(HmDuplicates *duplicates, Oid relid, List *given)
{
	List *before = NIL;
	List *after = NIL;
	ListCell *cell;

	foreach (cell, given)
		if (((HmGivenOption *) lfirst(cell))->id < HM_OPT_TABLE_TYPE)
			before = lappend(before, lfirst(cell));
		else
			after = lappend(after, lfirst(cell));
	before = add_option(add_option(before, HM_OPT_TABLE_TYPE, "cow"), HM_OPT_REPORT, "record");
	if (hm_given_option(after, HM_OPT_TABLE_TYPE) == NULL)
		after = add_option(after, HM_OPT_TABLE_TYPE, NULL);
	if (hm_given_option(after, HM_OPT_REPORT) == NULL)
		after = add_option(after, HM_OPT_REPORT, NULL);

	hm_define_rule(relid, current_settings(relid), before);
	hm_send_duplicates(duplicates);
	hm_define_rule(relid, current_settings(relid), after);
}

static void
convert(HmDdl *ddl, Oid relid, List *given)
{
	HmDuplicates *duplicates = NULL;
	List *heaps;
	HmRule *rule;
	bool gets_key;
	ListCell *cell;

	require_no_rule(relid);
	heaps = hm_heaps_to_convert(relid);
	rule = future_rule(relid, given, &gets_key);
	if (gets_key)
		duplicates = hm_take_duplicates(rule, heaps);

	hm_convert_heaps(heaps);
	if (duplicates != NULL)
		define_rule_around(duplicates, relid, given);
	else
		hm_define_rule(relid, current_settings(relid), given);

	ddl->to_check = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE ? hm_family(relid, NoLock)
																		: list_make1_oid(relid);
	foreach (cell, ddl->to_check)
		hm_check_table(lfirst_oid(cell));
	hm_follow_layouts(ddl);

	if (rule->nkeys == 0)
		ereport(NOTICE, errmsg("hudimerge table \"%s\" has no primary key", get_rel_name(relid)),
				errdetail("Until it has one, records are appended and never merged."));
}

void
hm_convert(Oid relid, List *given)
{
	/* An abort frees this context, which takes the command off the stack. */
	MemoryContext context =
		AllocSetContextCreate(CurTransactionContext, "hudimerge convert", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmDdl *ddl = hm_begin_ddl((Node *) makeNode(AlterTableStmt));

	convert(ddl, relid, given);
	hm_end_ddl(ddl);
	CommandCounterIncrement();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
