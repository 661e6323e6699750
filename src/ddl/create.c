/*
 * create.c
 *	  CREATE TABLE, CREATE TABLE AS and the tables in CREATE SCHEMA.
 *
 * PostgreSQL creates the table without our options.  They are applied to it afterwards, when its
 * columns are known, wherever those came from.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "ddl/check_table.h"
#include "ddl/create.h"
#include "ddl/create_as.h"
#include "ddl/ddl.h"
#include "ddl/define_rule.h"
#include "ddl/errors.h"
#include "ddl/fold.h"
#include "ddl/inherit.h"
#include "ddl/layout.h"
#include "ddl/tables.h"
#include "ddl/write_constraint.h"
#include "rule/constraint.h"
#include "rule/merge_function.h"
#include "rule/rule.h"

/* A table that the command is to create.  HmDdl.state is a list of these. */
typedef struct NewTable
{
	RangeVar *name;
	const char *schema; /* if it is in CREATE SCHEMA */
	Oid namespace;		/* otherwise */
	Oid existing;		/* what had its name before */
	bool has_rule;
	bool has_rows; /* from CREATE TABLE AS */
	List *given;   /* HmGivenOptions taken out of the statement */
} NewTable;

/* Is this access method hudimerge?  NULL stands for default_table_access_method. */
static bool
is_ours(const char *access_method)
{
	return strcmp(access_method != NULL ? access_method : default_table_access_method,
				  HM_ACCESS_METHOD) == 0;
}

/* Add a NewTable to ddl->state.  Outside CREATE SCHEMA, checks the right to create it. */
static NewTable *
new_table(HmDdl *ddl, RangeVar *name, const char *schema)
{
	NewTable *table = palloc0(sizeof(NewTable));

	table->name = name;
	table->schema = schema;
	if (schema == NULL)
	{
		table->namespace = RangeVarGetAndCheckCreationNamespace(copyObject(name), NoLock, NULL);
		table->existing = get_relname_relid(name->relname, table->namespace);
	}
	ddl->state = lappend(ddl->state, table);
	return table;
}

/* Move our options from the WITH list to table->given, or refuse them if the table is a heap. */
static void
take_options(NewTable *table, List **options, const char *access_method)
{
	if (table->has_rule)
		table->given = hm_options_from_sql(*options, false, options);
	else if (strcmp(access_method != NULL ? access_method : default_table_access_method, "heap") ==
			 0)
		hm_refuse_options_on_heap(*options, table->name->relname);
}

/* Does the statement include the rule constraint itself, as one from pg_dump does? */
static bool
spells_out_rule_constraint(const CreateStmt *stmt)
{
	ListCell *cell;

	foreach (cell, stmt->tableElts)
	{
		Constraint *constraint = lfirst(cell);

		if (IsA(constraint, Constraint) && constraint->contype == CONSTR_CHECK &&
			constraint->conname != NULL &&
			strcmp(constraint->conname, HM_RULE_CONSTRAINT_NAME) == 0)
			return true;
	}
	return false;
}

/* Does a new partition's parent have a rule?  In CREATE SCHEMA it may be an earlier element. */
static bool
parent_has_rule(HmDdl *ddl, const RangeVar *parent)
{
	ListCell *cell;

	foreach (cell, (List *) ddl->state)
	{
		NewTable *table = lfirst(cell);

		if (table->schema != NULL && strcmp(table->name->relname, parent->relname) == 0 &&
			(parent->schemaname == NULL || strcmp(parent->schemaname, table->schema) == 0))
			return table->has_rule;
	}
	return hm_has_rule(RangeVarGetRelid(parent, NoLock, true));
}

/*
 * Will the new table have a rule?  Raises an error if it is a partition that asks for another
 * access method than its parent's rule allows.
 */
static bool
will_have_rule(HmDdl *ddl, NewTable *table, CreateStmt *stmt)
{
	if (stmt->partbound != NULL && parent_has_rule(ddl, linitial(stmt->inhRelations)))
	{
		if (stmt->accessMethod != NULL && !is_ours(stmt->accessMethod))
			hm_refuse_other_partition(table->name->relname,
									  linitial_node(RangeVar, stmt->inhRelations)->relname);
		return true;
	}
	if (stmt->partspec == NULL || stmt->accessMethod != NULL)
		return is_ours(stmt->accessMethod);

	/*
	 * The default alone is not enough for a partitioned table: pg_dump leaves it set to whatever
	 * the previous table used.
	 */
	return spells_out_rule_constraint(stmt) ||
		   (is_ours(NULL) && hm_first_own_option(stmt->options) != NULL);
}

/* Keep a new table from inheriting the rule constraints of its INHERITS parents. */
static void
prepare_parents(CreateStmt *stmt)
{
	ListCell *cell;

	if (stmt->partbound == NULL)
		foreach (cell, stmt->inhRelations)
			hm_before_inherit(lfirst(cell));
}

static void
before_create_table(HmDdl *ddl, CreateStmt *stmt, const char *schema)
{
	NewTable *table = new_table(ddl, stmt->relation, schema);

	if (OidIsValid(table->existing))
	{
		/* Report the duplicate ourselves, or PostgreSQL would first reject our options. */
		if (!stmt->if_not_exists &&
			(is_ours(stmt->accessMethod) || hm_first_own_option(stmt->options) != NULL))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
					errmsg("relation \"%s\" already exists", stmt->relation->relname));
		return;
	}

	table->has_rule = will_have_rule(ddl, table, stmt);
	take_options(table, &stmt->options, stmt->accessMethod);
	if (table->has_rule)
		stmt->accessMethod = stmt->partspec != NULL ? NULL : pstrdup(HM_ACCESS_METHOD);

	prepare_parents(stmt);
	hm_fold_referenced(stmt->tableElts, schema);
}

/*
 * CREATE TABLE AS and CREATE MATERIALIZED VIEW.  A materialized view that asks for hudimerge is
 * refused; one that would get it only by default becomes a heap.
 */
static void
before_create_as(HmDdl *ddl, CreateTableAsStmt *stmt)
{
	IntoClause *into = stmt->into;
	NewTable *table;

	if (stmt->objtype == OBJECT_MATVIEW)
	{
		if (into->accessMethod != NULL && is_ours(into->accessMethod))
			hm_refuse_materialized_view();
		if (is_ours(into->accessMethod))
			into->accessMethod = pstrdup("heap");
		return;
	}

	table = new_table(ddl, into->rel, NULL);
	if (OidIsValid(table->existing))
		return;
	table->has_rule = is_ours(into->accessMethod);
	table->has_rows = !into->skipData;
	take_options(table, &into->options, into->accessMethod);
}

/* The tables in CREATE SCHEMA fire no event triggers of their own, so handle them here. */
static void
before_create_schema(HmDdl *ddl, CreateSchemaStmt *stmt)
{
	const char *schema =
		stmt->schemaname != NULL ? stmt->schemaname : get_rolespec_name(stmt->authrole);
	ListCell *cell;

	foreach (cell, stmt->schemaElts)
		if (IsA(lfirst(cell), CreateStmt))
			before_create_table(ddl, lfirst(cell), schema);
}

void
hm_before_create(HmDdl *ddl)
{
	Node *statement = ddl->statement;

	if (IsA(statement, CreateStmt))
		before_create_table(ddl, (CreateStmt *) statement, NULL);
	else if (IsA(statement, CreateTableAsStmt))
		before_create_as(ddl, (CreateTableAsStmt *) statement);
	else if (IsA(statement, CreateSchemaStmt))
		before_create_schema(ddl, (CreateSchemaStmt *) statement);
	else
		prepare_parents(&castNode(CreateForeignTableStmt, statement)->base);
}

/*
 * The OID of the table that the command created.  InvalidOid if IF NOT EXISTS found the name taken,
 * perhaps by a concurrent session.
 */
static Oid
created_table(const NewTable *table)
{
	Oid namespace =
		table->schema != NULL ? get_namespace_oid(table->schema, false) : table->namespace;
	HeapTuple tuple = SearchSysCacheCopy2(RELNAMENSP, CStringGetDatum(table->name->relname),
										  ObjectIdGetDatum(namespace));
	Oid relid;

	if (!HeapTupleIsValid(tuple) ||
		!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)))
		return InvalidOid;
	relid = ((Form_pg_class) GETSTRUCT(tuple))->oid;
	return relid == table->existing ? InvalidOid : relid;
}

/* Does the column take its default from a sequence? */
static bool
is_serial(Relation rel, AttrNumber attnum)
{
	Node *value = build_column_default(rel, attnum);

	value = strip_implicit_coercions(value);
	return value != NULL &&
		   (IsA(value, NextValueExpr) ||
			(IsA(value, FuncExpr) && castNode(FuncExpr, value)->funcid == F_NEXTVAL));
}

/* Give a notice if the table has no key, or a serial one, since its records may never merge. */
static void
warn_about_key(Oid relid)
{
	Relation rel = relation_open(relid, NoLock);
	HmRule *rule = hm_rule_of_table(rel);

	if (rule->nkeys == 0)
		ereport(NOTICE,
				errmsg("hudimerge table \"%s\" has no %s", RelationGetRelationName(rel),
					   rule->has_merge_key ? "index for its merge_key" : "primary key"),
				errdetail("Until it has one, records are appended and never merged."));
	for (int i = 0; i < rule->nkeys; i++)
		if (is_serial(rel, rule->key[i]))
			ereport(
				NOTICE,
				errmsg("key column \"%s\" of hudimerge table \"%s\" is serial",
					   hm_column_name(rule->desc, rule->key[i]), RelationGetRelationName(rel)),
				errdetail("A record that leaves it out gets a new key, and merges with nothing."));
	relation_close(rel, NoLock);
}

/* Define a new table's rule.  If CREATE TABLE AS filled it and it gets a key, merge those rows. */
static void
define_new_rule(const NewTable *table, Oid relid)
{
	Relation rel = relation_open(relid, NoLock);
	HmSettings *settings = hm_settings_of_table(rel); /* from a dump, or from LIKE */
	HmSetting *function = &settings->of[HM_OPT_MERGE_FUNCTION];
	HmLoadedRows *rows = NULL;

	relation_close(rel, NoLock);
	if (table->has_rows && hm_given_option(table->given, HM_OPT_PRIMARY_KEY) != NULL)
		rows = hm_take_loaded_rows(relid);

	hm_imply_layout(settings, relid);
	hm_define_rule(relid, settings, table->given);
	if (function->origin != HM_UNSET)
		hm_check_may_execute(DatumGetObjectId(function->value));
	hm_check_partitions(relid);

	if (rows != NULL)
		hm_send_loaded_rows(relid, rows);
}

/* Give a created table the rule that it should have, if any, and see that it is checked. */
static void
finish_table(HmDdl *ddl, const NewTable *table, Oid relid)
{
	if (hm_inherits_rule(relid))
	{
		if (table->given != NIL)
			hm_refuse_options_on_partition(table->name->relname);

		/* The parent may have gained its rule after we looked, as we held no lock on it. */
		if (!hm_has_rule(relid))
			hm_refuse_other_partition(table->name->relname,
									  get_rel_name(get_partition_parent(relid, true)));
	}
	else if (table->has_rule)
	{
		define_new_rule(table, relid);
		hm_check_table(relid);
		warn_about_key(relid);
		return;
	}
	else if (hm_has_own_rule_constraint(relid))
		hm_drop_rule_constraint(relid); /* LIKE copied it to a table that has no use for it */
	ddl->to_check = lappend_oid(ddl->to_check, relid);
}

void
hm_after_create(HmDdl *ddl)
{
	ListCell *cell;

	foreach (cell, (List *) ddl->state)
	{
		Oid relid = created_table(lfirst(cell));

		if (!OidIsValid(relid))
			continue;
		finish_table(ddl, lfirst(cell), relid);
		if (get_rel_relispartition(relid) &&
			(hm_uses_access_method(relid) || get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE))
			ddl->new_partitions = lappend_oid(ddl->new_partitions, relid);
	}
}
