/*
 * carry_marks.c
 *	  Carrying tombstones and column versions across ALTER TABLE.
 *
 * Marks hold values of the key and ordering columns, so they mean something only while those are
 * the same columns, and they must be converted along with the rows when one is retyped.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compact/maintain.h"
#include "ddl/carry_marks.h"
#include "merge/merge.h"
#include "read/probe.h"
#include "rule/columns.h"
#include "rule/rule.h"
#include "storage/marks.h"
#include "table/cache.h"

/* Sets of columns are offset as pull_varattnos() has them. */
#define MEMBER(attnum) ((attnum) -FirstLowInvalidHeapAttributeNumber)

#define HOW_TO_DISCARD "To discard them, drop the primary key first and add it again afterwards."

/* What ALTER COLUMN TYPE does to one column. */
typedef struct Retyping
{
	Node *source;	   /* the USING expression or the old column; NULL if it is not retyped */
	Bitmapset *inputs; /* the columns that it reads */
	bool is_volatile;
	ExprState *convert;
} Retyping;

struct HmCarriedMarks
{
	const HmRule *old_rule;
	HmSavedMarks *saved;
	Retyping *retypings; /* by attnum - 1 */
	bool regenerated;	 /* a key or ordering column gets a new generation expression */

	/* While they are put back. */
	const HmRule *rule;
	Bitmapset *key;
	Bitmapset *ordering;
	bool keeps_versions;
	ExprContext *econtext;
	HmTable *table;
	HmProbe *probe; /* NULL unless a key or ordering column is retyped */
};

static Bitmapset *
key_columns(const HmRule *rule)
{
	Bitmapset *columns = NULL;

	for (int i = 0; i < rule->nkeys; i++)
		columns = bms_add_member(columns, MEMBER(rule->key[i]));
	return columns;
}

static Bitmapset *
ordering_columns(const HmRule *rule)
{
	Bitmapset *columns = NULL;

	for (int i = 0; i < rule->nordering; i++)
		columns = bms_add_member(columns, MEMBER(rule->ordering[i].attnum));
	return columns;
}

/* Analyze a column's USING expression.  This must be done while the table has its old columns. */
static void
read_retyping(Retyping *retyping, Relation rel, AttrNumber attnum, const ColumnDef *definition)
{
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), attnum - 1);

	if (definition->raw_default != NULL)
	{
		ParseState *pstate = make_parsestate(NULL);

		addNSItemToQuery(
			pstate, addRangeTableEntryForRelation(pstate, rel, AccessShareLock, NULL, false, true),
			false, true, true);
		retyping->source = transformExpr(pstate, copyObject(definition->raw_default),
										 EXPR_KIND_ALTER_COL_TRANSFORM);
	}
	else
		retyping->source = (Node *) makeVar(1, attnum, column->atttypid, column->atttypmod,
											column->attcollation, 0);
	pull_varattnos(retyping->source, 1, &retyping->inputs);
	retyping->is_volatile = contain_volatile_functions(retyping->source);
}

HmCarriedMarks *
hm_save_marks_for_alter(const HmRule *rule, const AlterTableStmt *stmt)
{
	Relation rel = relation_open(rule->relid, NoLock);
	HmSavedMarks *saved =
		rule->nkeys > 0 && !RELATION_IS_OTHER_TEMP(rel) ? hm_take_marks(rel) : NULL;
	HmCarriedMarks *carried = NULL;
	ListCell *cell;

	if (saved != NULL)
	{
		carried = palloc0(sizeof(HmCarriedMarks));
		carried->old_rule = rule;
		carried->saved = saved;
		carried->retypings = palloc0(rule->desc->natts * sizeof(Retyping));
	}

	foreach (cell, carried != NULL ? stmt->cmds : NIL)
	{
		AlterTableCmd *cmd = lfirst_node(AlterTableCmd, cell);
		AttrNumber attnum = cmd->name != NULL ? get_attnum(rule->relid, cmd->name) : 0;

		if (attnum <= 0)
			continue;
		if (cmd->subtype == AT_AlterColumnType)
			read_retyping(&carried->retypings[attnum - 1], rel, attnum,
						  castNode(ColumnDef, cmd->def));
#if PG_VERSION_NUM >= 170000
		if (cmd->subtype == AT_SetExpression)
			carried->regenerated |=
				bms_is_member(MEMBER(attnum), bms_union(key_columns(rule), ordering_columns(rule)));
#endif
	}
	relation_close(rel, NoLock);
	CommandCounterIncrement();
	return carried;
}

ExprState *
hm_prepare_retyping(Node *source, Form_pg_attribute column, EState *estate)
{
	ParseState *pstate = make_parsestate(NULL);
	Node *cast =
		coerce_to_target_type(pstate, source, exprType(source), column->atttypid, column->atttypmod,
							  COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);

	/* The rows were converted by this same cast. */
	if (cast == NULL)
		elog(ERROR, "no cast for column \"%s\"", NameStr(column->attname));
	assign_expr_collations(pstate, cast);
	return ExecPrepareExpr((Expr *) cast, estate);
}

/* Raise an error if the column's USING expression is volatile or reads a column not in 'known'. */
static void
require_convertible(const HmCarriedMarks *carried, AttrNumber attnum, const Bitmapset *known)
{
	const Retyping *retyping = &carried->retypings[attnum - 1];

	if (retyping->is_volatile || !bms_is_subset(retyping->inputs, known))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot apply the USING expression of column \"%s\" to the tombstones and "
					   "column versions of table \"%s\"",
					   hm_column_name(carried->rule->desc, attnum),
					   get_rel_name(carried->rule->relid)),
				retyping->is_volatile ? errdetail("It is volatile.")
									  : errdetail("It reads a column that they do not keep."),
				errhint("Use only the column itself and the key. " HOW_TO_DISCARD));
}

/* Put the columns of 'tuple' that are in 'columns' into the row that expressions read. */
static void
load_columns(HmCarriedMarks *carried, HeapTuple tuple, const Bitmapset *columns)
{
	TupleTableSlot *slot = carried->econtext->ecxt_scantuple;
	int member = -1;

	while ((member = bms_next_member(columns, member)) >= 0)
	{
		int i = member + FirstLowInvalidHeapAttributeNumber - 1;

		slot->tts_values[i] =
			heap_getattr(tuple, i + 1, slot->tts_tupleDescriptor, &slot->tts_isnull[i]);
	}
}

/* A tuple of the new row type with just 'columns'.  'known' are the ones that have been loaded. */
static HeapTuple
converted_tuple(HmCarriedMarks *carried, const Bitmapset *columns, const Bitmapset *known)
{
	TupleTableSlot *slot = carried->econtext->ecxt_scantuple;
	TupleDesc desc = carried->rule->desc;
	Datum *values = palloc0(desc->natts * sizeof(Datum));
	bool *nulls = palloc(desc->natts * sizeof(bool));
	int member = -1;

	memset(nulls, true, desc->natts * sizeof(bool));
	while ((member = bms_next_member(columns, member)) >= 0)
	{
		int i = member + FirstLowInvalidHeapAttributeNumber - 1;

		values[i] = slot->tts_values[i];
		nulls[i] = slot->tts_isnull[i];
		if (carried->retypings[i].source == NULL)
			continue;

		/* A version's own NULL stands for a value that was left out, and stays one. */
		if (nulls[i] && !bms_is_member(member, carried->ordering))
			continue;
		require_convertible(carried, (AttrNumber) (i + 1), known);
		values[i] =
			ExecEvalExprSwitchContext(carried->retypings[i].convert, carried->econtext, &nulls[i]);

		/* USING can fetch a value from another table. */
		if (!nulls[i] && TupleDescAttr(desc, i)->attlen == -1)
			values[i] = PointerGetDatum(PG_DETOAST_DATUM_PACKED(values[i]));
		if (nulls[i] && TupleDescAttr(desc, i)->attnotnull &&
			(bms_is_member(member, carried->key) || bms_is_member(member, carried->ordering)))
			ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("the USING expression of column \"%s\" gives NULL",
						   hm_column_name(desc, (AttrNumber) (i + 1))));
	}
	return heap_form_tuple(desc, values, nulls);
}

/* Tombstones are always kept; a column's mark, only if the column remains and the rule uses it. */
static bool
is_still_used(const HmCarriedMarks *carried, const HmMark *mark)
{
	return mark->kind == HM_MARK_TOMBSTONE ||
		   (carried->keeps_versions &&
			!TupleDescAttr(carried->rule->desc, mark->attnum - 1)->attisdropped);
}

/*
 * Raise an error if the conversion has made two keys one, or put a row's ordering value before that
 * of its marks.  The right marks cannot be worked out then, because the records that they came from
 * are gone.  Reads with SnapshotSelf, to see the marks already put back.
 */
static void
check_converted(HmCarriedMarks *carried, HeapTuple key_tuple, List *marks)
{
	HmTable *table = carried->table;
	Datum key[INDEX_MAX_KEYS] = {0};
	HeapTuple row;
	ListCell *cell;

	Assert(carried->probe != NULL);

	hm_key_extract(table->key, key_tuple, key);
	if (hm_marks_get(table->store, key, SnapshotSelf) != NIL)
		ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
				errmsg("two keys of table \"%s\" that have tombstones or column versions would "
					   "become one",
					   get_rel_name(table->relid)),
				errhint(HOW_TO_DISCARD));

	row = hm_probe_first(carried->probe, key);
	foreach (cell, row != NULL ? marks : NIL)
	{
		const HmMark *mark = lfirst(cell);

		if (mark->values != NULL && hm_compare_ordering(table->merger, mark->values, row) > 0)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a row of table \"%s\" would become older than a tombstone or column "
					   "version of its key",
					   get_rel_name(table->relid)),
				errdetail("The conversion joins keys, or changes the order of ordering values."),
				errhint(HOW_TO_DISCARD));
	}
}

/* An HmConvertMarks callback: convert one key and its marks, dropping those no longer used. */
static bool
convert_marks(HeapTuple *key, List **marks, void *arg)
{
	HmCarriedMarks *carried = arg;
	ListCell *cell;

	ResetExprContext(carried->econtext);
	load_columns(carried, *key, carried->key);

	foreach (cell, *marks)
	{
		HmMark *mark = lfirst(cell);
		Bitmapset *columns = bms_copy(carried->ordering);

		if (!is_still_used(carried, mark))
		{
			*marks = foreach_delete_current(*marks, cell);
			continue;
		}
		if (mark->values == NULL)
			continue;
		if (mark->kind == HM_MARK_VERSION)
			columns = bms_add_member(columns, MEMBER(mark->attnum));
		load_columns(carried, mark->values, columns);
		mark->values = converted_tuple(carried, columns, bms_union(columns, carried->key));
	}
	if (*marks == NIL)
		return false;

	load_columns(carried, *key, carried->key);
	*key = converted_tuple(carried, carried->key, carried->key);
	if (carried->probe != NULL)
		check_converted(carried, *key, *marks);
	return true;
}

bool
hm_same_ordering(const HmRule *a, const HmRule *b)
{
	if (a->nordering != b->nordering)
		return false;
	for (int i = 0; i < a->nordering; i++)
		if (a->ordering[i].attnum != b->ordering[i].attnum ||
			a->ordering[i].descending != b->ordering[i].descending)
			return false;
	return true;
}

static void
name_marks_in_error(void *arg)
{
	errcontext("converting the tombstones and column versions of table \"%s\"", (const char *) arg);
}

/* Store the saved marks again, through convert_marks(). */
static void
put_back_converted(HmCarriedMarks *carried, Relation rel)
{
	ErrorContextCallback context = {error_context_stack, name_marks_in_error,
									pstrdup(RelationGetRelationName(rel))};
	EState *estate = CreateExecutorState();
	TupleDesc old_desc = carried->old_rule->desc;
	TupleTableSlot *slot = MakeSingleTupleTableSlot(old_desc, &TTSOpsVirtual);
	HmProbe probe;
	bool moves_marks = false;

	carried->table = hm_table_get(rel);
	carried->keeps_versions = hm_merger_keeps_versions(carried->table->merger);
	carried->econtext = GetPerTupleExprContext(estate);
	carried->econtext->ecxt_scantuple = ExecStoreAllNullTuple(slot);
	for (int i = 0; i < old_desc->natts; i++)
	{
		if (carried->retypings[i].source == NULL)
			continue;
		carried->retypings[i].convert = hm_prepare_retyping(
			carried->retypings[i].source, TupleDescAttr(carried->rule->desc, i), estate);
		moves_marks |= bms_is_member(MEMBER(i + 1), carried->key) ||
					   bms_is_member(MEMBER(i + 1), carried->ordering);
	}
	if (moves_marks)
	{
		hm_probe_begin(&probe, rel, carried->table, SnapshotSelf);
		carried->probe = &probe;
	}

	error_context_stack = &context;
	hm_put_marks_back(rel, carried->saved, convert_marks, carried);
	error_context_stack = context.previous;

	if (moves_marks)
		hm_probe_end(&probe);
	carried->probe = NULL;
	ExecDropSingleTupleTableSlot(slot);
	FreeExecutorState(estate);
}

void
hm_restore_marks_after_alter(HmCarriedMarks *carried)
{
	const HmRule *old_rule = carried->old_rule;
	Relation rel = relation_open(old_rule->relid, NoLock);
	const char *changed = NULL;

	Assert(carried->saved != NULL);

	carried->rule = hm_rule_of_table(rel);
	carried->key = key_columns(old_rule);
	carried->ordering = ordering_columns(old_rule);

	if (!bms_equal(carried->key, key_columns(carried->rule)))
		changed = "Its key has changed.";
	else if (old_rule->nordering > 0 && !hm_same_ordering(old_rule, carried->rule))
		changed = "Its ordering has changed.";
	else if (carried->regenerated)
		changed = "A key or ordering column is generated in another way.";

	if (changed == NULL)
		put_back_converted(carried, rel);
	else
		ereport(NOTICE,
				errmsg("dropping the tombstones and column versions of table \"%s\"",
					   RelationGetRelationName(rel)),
				errdetail("%s", changed));
	relation_close(rel, NoLock);
	CommandCounterIncrement();
}
