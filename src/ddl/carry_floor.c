/*
 * carry_floor.c
 *	  Carrying the floor of a truncate event across ALTER TABLE.
 *
 * A floor names its own types, so unlike marks it can stay in storage while the statement runs.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_expr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "ddl/alter_state.h"
#include "ddl/carry_floor.h"
#include "rule/columns.h"
#include "util/relation.h"
#include "write/floor.h"

/* The conversion of one of a floor's columns */
typedef struct Conversion
{
	const HmRule *old_rule;
	const HmStoredFloor *old;
	const char *column;
} Conversion;

static const char *
ordering_name(const HmRule *rule, int i)
{
	return hm_column_name(rule->desc, rule->ordering[i].attnum);
}

static HM_NORETURN void
cannot_convert(const Conversion *conversion, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot apply the USING expression of column \"%s\" to the truncate event of "
				   "table \"%s\"",
				   conversion->column, get_rel_name(conversion->old_rule->relid)),
			errdetail_internal("%s", detail),
			errhint("Use only ordering columns. To discard the event, drop the primary key first "
					"and add it again afterwards."));
}

static Node *
old_value(const Conversion *conversion, int i)
{
	const HmRule *rule = conversion->old_rule;
	Form_pg_attribute column = TupleDescAttr(rule->desc, rule->ordering[i].attnum - 1);

	return (Node *) makeConst(column->atttypid, column->atttypmod, column->attcollation,
							  column->attlen, conversion->old->values[i], false, column->attbyval);
}

/* A parser hook: a column in the USING expression stands for the floor's old value. */
static Node *
resolve_column(ParseState *pstate, ColumnRef *reference)
{
	const Conversion *conversion = pstate->p_ref_hook_state;
	Node *name = llast(reference->fields);

	for (int i = 0; IsA(name, String) && i < conversion->old->ncolumns; i++)
		if (strcmp(strVal(name), ordering_name(conversion->old_rule, i)) == 0)
			return old_value(conversion, i);
	cannot_convert(conversion, "It reads a column that the event does not have.");
}

/* The new value of ordering column i.  It is allocated in the executor's memory. */
static Datum
convert(Conversion *conversion, int i, const ColumnDef *definition, Form_pg_attribute column,
		EState *estate)
{
	ParseState *pstate = make_parsestate(NULL);
	Node *source = old_value(conversion, i);
	Datum value;
	bool isnull;

	pstate->p_pre_columnref_hook = resolve_column;
	pstate->p_ref_hook_state = conversion;
	if (definition->raw_default != NULL)
		source = transformExpr(pstate, copyObject(definition->raw_default),
							   EXPR_KIND_ALTER_COL_TRANSFORM);
	if (contain_volatile_functions(source))
		cannot_convert(conversion, "It is volatile.");
	value = ExecEvalExprSwitchContext(hm_prepare_retyping(source, column, estate),
									  GetPerTupleExprContext(estate), &isnull);
	if (isnull)
		cannot_convert(conversion, "It gives NULL.");
	return value;
}

/* Has the statement a subcommand of this type for an ordering column? */
static bool
alters_ordering(const HmRule *rule, const AlterTableStmt *stmt, AlterTableType subtype)
{
	for (int i = 0; i < rule->nordering; i++)
		if (hm_find_subcommand(stmt, subtype, ordering_name(rule, i)) != NULL)
			return true;
	return false;
}

/* Why the floor no longer applies, or NULL if it does. */
static const char *
reason_to_drop(const HmRule *old_rule, const HmRule *rule, const AlterTableStmt *stmt)
{
	if (!hm_same_ordering(old_rule, rule))
		return "Its ordering has changed.";
	if (old_rule->nkeys > 0 && rule->nkeys == 0)
		return "It no longer has a key.";
#if PG_VERSION_NUM >= 170000
	if (alters_ordering(old_rule, stmt, AT_SetExpression))
		return "An ordering column is generated in another way.";
#endif
	return NULL;
}

static void
store_converted(const HmRule *old_rule, const HmRule *rule, const AlterTableStmt *stmt,
				const HmStoredFloor *old, bool logged)
{
	EState *estate = CreateExecutorState();
	HmStoredFloor floor = *old;

	for (int i = 0; i < rule->nordering; i++)
	{
		Conversion conversion = {old_rule, old, ordering_name(old_rule, i)};
		AlterTableCmd *cmd = hm_find_subcommand(stmt, AT_AlterColumnType, conversion.column);
		Form_pg_attribute column = TupleDescAttr(rule->desc, rule->ordering[i].attnum - 1);

		if (cmd == NULL)
			continue;
		floor.types[i] = column->atttypid;
		floor.values[i] = convert(&conversion, i, castNode(ColumnDef, cmd->def), column, estate);
	}
	hm_floor_put(rule->relid, logged, &floor);
	FreeExecutorState(estate);
}

void
hm_floor_after_alter(const HmRule *old_rule, const AlterTableStmt *stmt)
{
	Oid relid = old_rule->relid;
	bool logged = get_rel_persistence(relid) == RELPERSISTENCE_PERMANENT;
	HmStoredFloor floor;
	const HmRule *rule;
	const char *reason;
	bool must_move;

	if (old_rule->nordering == 0)
		return;
	if (!hm_has_rule(relid))
	{
		hm_floor_forget(relid);
		return;
	}
	rule = hm_read_rule(relid);
	reason = reason_to_drop(old_rule, rule, stmt);
	must_move = hm_floor_get(relid, !logged, SnapshotSelf, &floor);
	if (!must_move && reason == NULL && !alters_ordering(old_rule, stmt, AT_AlterColumnType))
		return;
	if (!must_move)
		(void) hm_floor_get(relid, logged, SnapshotSelf, &floor);

	/* The earlier floors in its log are of no more use. */
	hm_floor_forget(relid);
	if (floor.ncolumns == 0)
		return;
	if (reason == NULL)
		store_converted(old_rule, rule, stmt, &floor, logged);
	else
		ereport(NOTICE, errmsg("dropping the truncate event of table \"%s\"", get_rel_name(relid)),
				errdetail("%s", reason));
	hm_floor_changed(relid);
}

void
hm_floor_after_detach(const AlterTableStmt *stmt)
{
	AlterTableCmd *cmd = hm_find_subcommand(stmt, AT_DetachPartition, NULL);
	Oid parent;
	Oid child;

	if (cmd == NULL)
		cmd = hm_find_subcommand(stmt, AT_DetachPartitionFinalize, NULL);
	if (cmd == NULL)
		return;
	parent = RangeVarGetRelid(stmt->relation, NoLock, true);
	child = RangeVarGetRelid(castNode(PartitionCmd, cmd->def)->name, NoLock, true);

	/* The lock shows that the name still means the table that was detached. */
	if (hm_has_rule(parent) && hm_has_rule(child) &&
		hm_holds_relation_lock(child, AccessExclusiveLock))
		hm_keep_floor_of(hm_read_rule(child), parent);
}
