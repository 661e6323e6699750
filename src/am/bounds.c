/*
 * bounds.c
 *	  Finding bounds among a relation's conditions, and testing blocks against them.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "am/bounds.h"

/* The fields of a bound in a plan */
enum
{
	BOUND_KEY_COLUMN, /* from 1; 0 for one on blocks */
	BOUND_ATTNUM,
	BOUND_STRATEGY,
	BOUND_TYPE, /* of the value */
	BOUND_COLLATION,
	BOUND_FUNCTION /* the operator's or, for blocks, the family's comparison */
};

typedef struct HmBlockBound
{
	AttrNumber attnum;
	StrategyNumber strategy;
	FmgrInfo compare;
	Datum value;
} HmBlockBound;

/* A condition as "column operator value" */
typedef struct Comparison
{
	Var *column;
	Oid operator;
	Expr *value;
	Oid collation;
} Comparison;

/* Do the type's values order as their bits do, or at least those without a sign? */
static bool
orders_as_integers(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == DATEOID ||
		   type == TIMEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID || type == FLOAT4OID ||
		   type == FLOAT8OID;
}

static Var *
column_in(Node *node, RelOptInfo *rel)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return IsA(node, Var) && ((Var *) node)->varno == (int) rel->relid &&
				   ((Var *) node)->varattno > 0
			   ? (Var *) node
			   : NULL;
}

static bool
is_comparison(RelOptInfo *rel, RestrictInfo *info, Comparison *found)
{
	OpExpr *clause = (OpExpr *) info->clause;

	if (info->pseudoconstant || !IsA(clause, OpExpr) || list_length(clause->args) != 2 ||
		!restriction_is_securely_promotable(info, rel))
		return false;
	*found = (Comparison){column_in(linitial(clause->args), rel), clause->opno,
						  lsecond(clause->args), clause->inputcollid};
	if (found->column == NULL)
		*found = (Comparison){column_in(lsecond(clause->args), rel), get_commutator(clause->opno),
							  linitial(clause->args), clause->inputcollid};
	return found->column != NULL && OidIsValid(found->operator) &&
		   !contain_var_clause((Node *) found->value) &&
		   !contain_volatile_functions((Node *) found->value) &&
		   !contain_subplans((Node *) found->value);
}

/* Add a bound if the operator is of the family.  'key_column' is 0 for one on blocks. */
static bool
add_bound(HmBoundPlan *plan, const Comparison *comparison, Oid family, int key_column)
{
	int strategy;
	Oid left;
	Oid right;
	Oid function;

	if (!op_in_opfamily(comparison->operator, family))
		return false;
	get_op_opfamily_properties(comparison->operator, family, false, &strategy, &left, &right);
	function = key_column > 0 ? get_opcode(comparison->operator)
							  : get_opfamily_proc(family, left, right, BTORDER_PROC);
	if (!OidIsValid(function) ||
		(key_column == 0 && left != getBaseType(comparison->column->vartype)))
		return false;
	plan->bounds =
		lappend(plan->bounds, lappend_oid(list_make5_oid(key_column, comparison->column->varattno,
														 strategy, right, comparison->collation),
										  function));
	plan->values = lappend(plan->values, comparison->value);
	return true;
}

/* The index wants its conditions in the order of its columns. */
HmBoundPlan
hm_plan_bounds(RelOptInfo *rel, const HmTable *table, List *clauses)
{
	HmBoundPlan plan = {0};
	Comparison comparison;
	ListCell *cell;

	for (int i = 0; i < table->key->ncolumns; i++)
	{
		const HmKeyColumn *column = &table->key->columns[i];

		foreach (cell, clauses)
			if (is_comparison(rel, lfirst(cell), &comparison) &&
				comparison.column->varattno == column->attnum &&
				comparison.collation == column->order.ssup_collation &&
				add_bound(&plan, &comparison, column->family, i + 1) && i == 0)
				plan.on_key_start = lappend(plan.on_key_start, lfirst(cell));
	}
	foreach (cell, clauses)
	{
		Oid type = is_comparison(rel, lfirst(cell), &comparison)
					   ? getBaseType(comparison.column->vartype)
					   : InvalidOid;

		if (orders_as_integers(type) && get_typbyval(type))
			add_bound(&plan, &comparison,
					  lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf, 0);
	}
	return plan;
}

static Datum
evaluate(ExprState *expression, ExprContext *context, bool *isnull)
{
	Datum value = ExecEvalExprSwitchContext(expression, context, isnull);
	int16 length;
	bool by_value;

	if (*isnull)
		return value;
	get_typlenbyval(exprType((Node *) expression->expr), &length, &by_value);
	return length == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value))
						: datumCopy(value, by_value, length);
}

/* A NULL bounds nothing here, and the executor then finds that no row passes. */
HmBounds
hm_evaluate_bounds(List *bounds, List *values, ExprContext *context)
{
	HmBounds result = {.on_key = palloc(list_length(bounds) * sizeof(ScanKeyData)),
					   .on_blocks = palloc(list_length(bounds) * sizeof(HmBlockBound))};
	ListCell *bound;
	ListCell *expression;

	forboth (bound, bounds, expression, values)
	{
		List *fields = lfirst(bound);
		bool isnull;
		Datum value = evaluate(lfirst(expression), context, &isnull);
		HmBlockBound *on_blocks = &result.on_blocks[result.nblock_bounds];

		if (isnull)
			continue;
		if (list_nth_oid(fields, BOUND_KEY_COLUMN) > 0)
		{
			ScanKeyEntryInitialize(
				&result.on_key[result.nkeys++], 0,
				(AttrNumber) list_nth_oid(fields, BOUND_KEY_COLUMN),
				list_nth_oid(fields, BOUND_STRATEGY), list_nth_oid(fields, BOUND_TYPE),
				list_nth_oid(fields, BOUND_COLLATION), list_nth_oid(fields, BOUND_FUNCTION), value);
			continue;
		}
		*on_blocks = (HmBlockBound){(AttrNumber) list_nth_oid(fields, BOUND_ATTNUM),
									list_nth_oid(fields, BOUND_STRATEGY), .value = value};
		fmgr_info(list_nth_oid(fields, BOUND_FUNCTION), &on_blocks->compare);
		result.nblock_bounds++;
	}
	return result;
}

static int
compare_with(HmBlockBound *bound, int64 integer)
{
	return DatumGetInt32(FunctionCall2(&bound->compare, (Datum) integer, bound->value));
}

static bool
is_float(Form_pg_attribute column)
{
	Oid type = getBaseType(column->atttypid);

	return type == FLOAT4OID || type == FLOAT8OID;
}

static bool
excludes(HmBlockBound *bound, const HmColumnBlock *block)
{
	const HmChunk *chunk = hm_column_chunk(block, bound->attnum);
	StrategyNumber strategy = bound->strategy;

	if (chunk == NULL)
		return false;
	if (chunk->flags & HM_CHUNK_ALL_NULLS)
		return true;
	if (chunk->low < 0 && is_float(TupleDescAttr(block->store->key->desc, bound->attnum - 1)))
		return false;
	return (strategy <= BTEqualStrategyNumber &&
			compare_with(bound, chunk->low) >= (strategy != BTLessStrategyNumber)) ||
		   (strategy >= BTEqualStrategyNumber &&
			compare_with(bound, chunk->high) < (strategy == BTGreaterStrategyNumber));
}

bool
hm_bounds_exclude(const HmBounds *bounds, const HmColumnBlock *block)
{
	for (int i = 0; i < bounds->nblock_bounds; i++)
		if (excludes(&bounds->on_blocks[i], block))
			return true;
	return false;
}
