/*
 * ddl.h
 *	  What the files of this folder share.
 *
 * PostgreSQL gives a table access method no options and tells it of almost no DDL, so this is done
 * by event triggers, which also load the library.  Before a command, they take our options out of
 * its parse tree and fold the tables that it will change.  After it, they write the rule
 * constraint, check the rule against the new definition and put the marks back.  An error in either
 * undoes it all.
 */
#ifndef HM_DDL_H
#define HM_DDL_H

#include "nodes/parsenodes.h"
#include "storage/lockdefs.h"

#include "rule/constraint.h"

#define HM_ACCESS_METHOD "hudimerge"

/*
 * A command between its two triggers.  It lives in the memory context of its parse tree, which is
 * the current one in every function that takes it.
 */
typedef struct HmDdl
{
	Node *statement;
	void *state; /* of the file that handles this kind of statement */

	List *prepared;		 /* OIDs of the tables that are ready to lose a column or their key */
	List *to_check;		 /* OIDs of the tables whose rule is checked afterwards */
	List *judged_before; /* HmTables as they were; see missing.c */
	bool may_drop_rule_constraint; /* set while a rule constraint is dropped on purpose */

	/* What the command turned out to do, as OIDs. */
	List *rewritten;
	List *lost_key;
	List *lost_rule_constraint;
	List *lost_partition;
	List *changed_functions;
	List *changed_row_types; /* that gained or lost an attribute */
	List *new_partitions;
} HmDdl;

/* ddl.c: the innermost command under way, or NULL. */
extern HmDdl *hm_current_ddl(void);

/* watch.c: what a command does to tables that it does not name */
extern void hm_watch_objects(void);
extern void hm_check_side_effects(HmDdl *ddl);

/* create.c: CREATE TABLE, CREATE TABLE AS and CREATE SCHEMA */
extern void hm_before_create(HmDdl *ddl);
extern void hm_after_create(HmDdl *ddl);

/* load.c: empty a table that CREATE TABLE AS has filled, and send its rows as records */
typedef struct HmLoadedRows HmLoadedRows;

extern HmLoadedRows *hm_take_loaded_rows(Oid relid);
extern void hm_send_loaded_rows(Oid relid, HmLoadedRows *rows);

/* alter.c and altered.c: ALTER TABLE, and ALTER TYPE on a composite */
extern void hm_before_alter(HmDdl *ddl);
extern void hm_after_alter(HmDdl *ddl);
extern void hm_refuse_to_touch_rule_constraint(Oid relid);

/* inherit.c: partitions and inheritance */
extern void hm_before_attach(HmDdl *ddl, Oid parent, RangeVar *partition);
extern void hm_before_inherit(RangeVar *name);
extern bool hm_inherits_rule(Oid relid);
extern void hm_check_partitions(Oid relid);
extern void hm_refuse_options_on_partition(const char *partition);
extern void hm_refuse_other_partition(const char *partition, const char *parent);

/* move_tombstones.c: a table has just been made a partition */
extern void hm_move_tombstones_to_partition(Oid partition);

/* key_type.c: operator classes and families, and composite types */
extern void hm_before_operator_class(HmDdl *ddl);
extern void hm_after_operator_class(HmDdl *ddl);
extern void hm_follow_row_types(HmDdl *ddl);

/* repack.c */
extern void hm_before_create_trigger(HmDdl *ddl);

/*
 * schedule.c: write a rule constraint with no lock that stops anyone.  False if that cannot be
 * done.
 */
extern bool hm_reschedule(Oid relid, Constraint *rule_constraint);

/* fold.c: the other commands that need nothing to be pending */
extern void hm_before_create_index(HmDdl *ddl);
extern void hm_before_rename(HmDdl *ddl);
extern void hm_before_alter_domain(HmDdl *ddl);
extern void hm_before_publish(HmDdl *ddl);
extern void hm_after_publish(HmDdl *ddl);

/*
 * Fold what the foreign keys among these ColumnDefs and Constraints will point at.  'new_schema' is
 * one that the command has yet to create, or NULL.
 */
extern void hm_fold_referenced(List *elements, const char *new_schema);

/* Fold the tables that have a column made of this type, and check their rules afterwards. */
extern void hm_fold_users_of_type(HmDdl *ddl, Oid type);

/* Of these locked relations, fold the ones that have storage. */
extern void hm_fold_tables(List *relids);

/*
 * tables.c: finding hudimerge tables.  These take no lock unless they are given a mode, so that
 * DDL on other tables waits for nothing that it would not have waited for.
 */
extern bool hm_uses_access_method(Oid relid);
extern bool hm_has_rule(Oid relid); /* uses it, or is a partitioned table with a rule constraint */
extern bool hm_is_rule_constraint(Oid constraint, Oid *relid);
extern bool hm_has_own_rule_constraint(Oid relid); /* one that it does not inherit */
extern List *hm_all_tables(void);
extern List *hm_parents(Oid relid);

/* Returns those that were not dropped meanwhile. */
extern List *hm_lock_tables(List *relids, LOCKMODE lockmode);

/* The ObjectAddresses of what depends directly on an object. */
extern List *hm_dependents(Oid catalog_id, Oid object);

/* Those that have a rule among a relation and its descendants, parents first. */
extern List *hm_family(Oid relid, LOCKMODE lockmode);

/* The same for the typed tables of a composite type. */
extern List *hm_typed_tables(Oid type, LOCKMODE lockmode);

/* The type and all that hold it, at any depth.  Sets those with a rule that have such a column. */
extern List *hm_types_made_of(Oid type, List **users);

/* The same tables, locked. */
extern List *hm_users_of_type(Oid type, LOCKMODE lockmode);

/* rule.c: writing a rule to the catalogs.  The caller has the table locked, but not open. */

/* Run one subcommand of ALTER TABLE, on descendants too, unseen by event triggers. */
extern void hm_alter_table(Oid relid, AlterTableType subtype, const char *name, Node *def);

extern void hm_drop_rule_constraint(Oid relid);

typedef enum HmRuleConstraintUse
{
	HM_RULE_CONSTRAINT_IF_NEEDED,	  /* a table with no options has none */
	HM_RULE_CONSTRAINT_NOT_INHERITED, /* the same, for a table with plain children */
	HM_RULE_CONSTRAINT_ALWAYS		  /* for a partitioned table or a partition */
} HmRuleConstraintUse;

/*
 * Replace the rule constraint, unless it says this already.  'desc' is what the settings are bound
 * to.
 */
extern void hm_write_rule_constraint(Oid relid, const HmSettings *settings, TupleDesc desc,
									 HmRuleConstraintUse use);

extern bool hm_rule_needs_not_null(const HmRule *rule, AttrNumber attnum);

/* Set NOT NULL where the rule needs it, and drop it where only an earlier rule did. */
extern void hm_settle_not_null(const HmRule *rule, HmSetting *set_by_us);

/*
 * Apply a list of HmGivenOptions to a table's settings, check the rule that results, and make the
 * key, the NOT NULL constraints and the rule constraint agree with it.
 */
extern void hm_define_rule(Oid relid, HmSettings *settings, List *given);

/*
 * Raise an error unless the table, as it now is, can be a hudimerge table with its rule
 * constraint's rule.
 */
extern void hm_check_table(Oid relid);

/* Raise a helpful error if a WITH or SET list for a heap table has one of our options. */
extern void hm_refuse_options_on_heap(List *defelems, const char *table);
extern void hm_refuse_materialized_view(void);

/* marks.c: carrying a table's marks across ALTER TABLE */
typedef struct HmCarriedMarks HmCarriedMarks;

/* NULL if it has none.  The table has been folded, and the statement has not yet run. */
extern HmCarriedMarks *hm_carry_marks(const HmRule *rule, const AlterTableStmt *stmt);
extern void hm_deliver_marks(HmCarriedMarks *carried);

/* history.c: what a command means for the histories of the tables that it reaches */
extern void hm_follow_history_option(Relation rel, const HmRule *rule);
extern void hm_history_after_alter(const HmDdl *ddl, const HmRule *old_rule);
extern void hm_history_before_attach(Oid parent, List *family);
extern void hm_history_before_detach(RangeVar *parent);

/* missing.c: before a rename or a change of default, on folded tables; and after it */
extern void hm_remember_missing(HmDdl *ddl, List *relids, bool renaming);
extern void hm_keep_missing(HmDdl *ddl);

#endif
