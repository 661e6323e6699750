/*
 * key_condition.c
 *	  Finding equalities on the key when planning, and making keys of them when running.
 *
 * The first appended argument is an oidvector that describes each of the others.  A cached plan
 * does not lock the table, so its conditions are matched against the key again when it runs.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "api/key_condition.h"
#include "api/named_table.h"
#include "rule/rule.h"
#include "table/cache.h"

/* The items of the oidvector, for each value */
enum
{
	ABOUT_COLUMN,
	ABOUT_COLUMN_TYPE,
	ABOUT_OPERATOR,
	ABOUT_IS_LIST,
	ABOUT_ITEMS
};

/* The planner's guess at the length of an array that it cannot see */
#define UNKNOWN_LIST_LENGTH 10

/* A clause "column = value" or "column = ANY (value)" */
typedef struct Equality
{
	AttrNumber column;
	Oid opno; /* with the column on its left */
	Oid collation;
	bool is_list;
	Node *value;
} Equality;

/* The same when the query runs, with the values that the column can have */
typedef struct Condition
{
	AttrNumber column;
	Oid column_type;
	Oid opno;
	int count;
	Datum *values;
} Condition;

/* The table's column that an expression of the function's result is, or InvalidAttrNumber. */
static AttrNumber
column_of(Node *expression, bool in_first_column)
{
	while (IsA(expression, RelabelType))
		expression = (Node *) ((RelabelType *) expression)->arg;
	if (!in_first_column)
		return IsA(expression, Var) ? ((Var *) expression)->varattno : InvalidAttrNumber;
	if (IsA(expression, FieldSelect) &&
		column_of((Node *) ((FieldSelect *) expression)->arg, false) == 1)
		return ((FieldSelect *) expression)->fieldnum;
	return InvalidAttrNumber;
}

/* Does a restriction compare a column with something that is the same for every row? */
static bool
match_clause(Expr *clause, bool in_first_column, Equality *equality)
{
	List *args;

	if (IsA(clause, OpExpr) && list_length(((OpExpr *) clause)->args) == 2)
	{
		OpExpr *comparison = (OpExpr *) clause;

		*equality = (Equality){.opno = comparison->opno, .collation = comparison->inputcollid};
		args = comparison->args;
		if (contain_var_clause(lsecond(args)))
		{
			equality->opno = get_commutator(comparison->opno);
			args = list_make2(lsecond(args), linitial(args));
		}
	}
	else if (IsA(clause, ScalarArrayOpExpr) && ((ScalarArrayOpExpr *) clause)->useOr)
	{
		ScalarArrayOpExpr *comparison = (ScalarArrayOpExpr *) clause;

		*equality = (Equality){
			.opno = comparison->opno, .collation = comparison->inputcollid, .is_list = true};
		args = comparison->args;
	}
	else
		return false;

	equality->column = column_of(linitial(args), in_first_column);
	equality->value = lsecond(args);
	return equality->column > 0 && OidIsValid(equality->opno) &&
		   !contain_var_clause(equality->value) && !contain_volatile_functions(equality->value) &&
		   !contain_subplans(equality->value);
}

static Oid
type_of_values(Node *value, bool is_list)
{
	return getBaseType(is_list ? get_base_element_type(exprType(value)) : exprType(value));
}

static bool
is_deterministic(Oid collation)
{
	return !OidIsValid(collation) || get_collation_isdeterministic(collation);
}

/* Is it the equality of the column's own btree order, on values that can stand for the column's? */
static bool
can_search_by(const Equality *equality, Form_pg_attribute column)
{
	TypeCacheEntry *type = lookup_type_cache(column->atttypid, TYPECACHE_BTREE_OPFAMILY);
	Oid left;
	Oid right;

	if (get_op_opfamily_strategy(equality->opno, type->btree_opf) != BTEqualStrategyNumber ||
		(equality->collation != column->attcollation &&
		 !(is_deterministic(equality->collation) && is_deterministic(column->attcollation))))
		return false;
	op_input_types(equality->opno, &left, &right);
	if (left != type->btree_opintype)
		return false;
	if (IsPolymorphicType(left) || left == RECORDOID)
		return type_of_values(equality->value, equality->is_list) == getBaseType(column->atttypid);
	return right == left || type->btree_opf == INTEGER_BTREE_FAM_OID;
}

static double
count_values(const Equality *equality)
{
	Const *constant = (Const *) equality->value;
	ArrayType *array;

	if (!equality->is_list)
		return 1;
	if (IsA(equality->value, ArrayExpr))
		return list_length(((ArrayExpr *) equality->value)->elements);
	if (!IsA(constant, Const) || constant->constisnull)
		return UNKNOWN_LIST_LENGTH;
	array = DatumGetArrayTypeP(constant->constvalue);
	return ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
}

/* The equality that leaves a column the fewest values, or NULL */
static const Equality *
best_equality(List *equalities, Form_pg_attribute column)
{
	const Equality *best = NULL;
	ListCell *cell;

	foreach (cell, equalities)
	{
		const Equality *equality = lfirst(cell);

		if (equality->column == column->attnum && can_search_by(equality, column) &&
			(best == NULL || count_values(equality) < count_values(best)))
			best = equality;
	}
	return best;
}

static List *
arguments_for_key(Relation table, List *equalities, double *nkeys)
{
	const HmRule *rule = hm_is_table(table) ? hm_table_get(table)->rule : hm_rule_of_table(table);
	Oid about[INDEX_MAX_KEYS][ABOUT_ITEMS];
	List *arguments = NIL;

	if (rule == NULL || rule->nkeys == 0)
		return NIL;
	*nkeys = 1;
	for (int i = 0; i < rule->nkeys; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), rule->key[i] - 1);
		const Equality *equality = best_equality(equalities, column);

		if (equality == NULL)
			return NIL;
		about[i][ABOUT_COLUMN] = column->attnum;
		about[i][ABOUT_COLUMN_TYPE] = column->atttypid;
		about[i][ABOUT_OPERATOR] = equality->opno;
		about[i][ABOUT_IS_LIST] = equality->is_list;
		arguments = lappend(arguments, copyObject(equality->value));
		*nkeys *= count_values(equality);
	}
	return lcons(
		makeConst(OIDVECTOROID, -1, InvalidOid, -1,
				  PointerGetDatum(buildoidvector((Oid *) about, rule->nkeys * ABOUT_ITEMS)), false,
				  false),
		arguments);
}

List *
hm_key_arguments(PlannerInfo *root, RelOptInfo *rel, Oid relid, bool in_first_column, double *nkeys)
{
	List *equalities = NIL;
	List *arguments = NIL;
	Relation table;
	ListCell *cell;

	foreach (cell, rel->baserestrictinfo)
	{
		Equality *equality = palloc(sizeof(Equality));

		if (match_clause(lfirst_node(RestrictInfo, cell)->clause, in_first_column, equality))
			equalities = lappend(equalities, equality);
	}
	if (equalities == NIL || !hm_may_select_some_column(relid) ||
		(table = try_relation_open(relid, AccessShareLock)) == NULL)
		return NIL;

	/* Plan again if the table changes. */
	root->glob->relationOids = lappend_oid(root->glob->relationOids, relid);
	if (hm_is_table_or_parent(table))
		arguments = arguments_for_key(table, equalities, nkeys);
	relation_close(table, NoLock);
	return arguments;
}

/* Give an integer another integer type.  Returns false if it does not fit. */
static bool
convert_integer(Datum *value, Oid from, Oid to)
{
	int64 number = from == INT2OID	 ? DatumGetInt16(*value)
				   : from == INT4OID ? DatumGetInt32(*value)
									 : DatumGetInt64(*value);

	if (to == INT2OID)
	{
		*value = Int16GetDatum((int16) number);
		return number == (int16) number;
	}
	if (to == INT4OID)
	{
		*value = Int32GetDatum((int32) number);
		return number == (int32) number;
	}
	*value = Int64GetDatum(number);
	return true;
}

/* Copy an argument's values as the column's type, less those that no column can equal. */
static void
read_values(Condition *condition, Datum argument, Oid type, bool is_list)
{
	Datum *values = &argument;
	bool *isnull = &(bool){false};
	int count = 1;
	int16 length;
	bool by_value;
	char alignment;
	Oid left;
	Oid right;

	get_typlenbyvalalign(type, &length, &by_value, &alignment);
	if (is_list)
		deconstruct_array(DatumGetArrayTypeP(argument), type, length, by_value, alignment, &values,
						  &isnull, &count);
	op_input_types(condition->opno, &left, &right);
	condition->values = palloc(count * sizeof(Datum));
	for (int i = 0; i < count; i++)
	{
		if (isnull[i] || (left != right && !convert_integer(&values[i], right, left)))
			continue;
		if (length == -1)
			values[i] = PointerGetDatum(PG_DETOAST_DATUM_COPY(values[i]));
		else if (left == right)
			values[i] = datumCopy(values[i], by_value, length);
		condition->values[condition->count++] = values[i];
	}
}

List *
hm_read_key_conditions(FunctionCallInfo fcinfo, int ndeclared)
{
	List *conditions = NIL;

	for (int i = ndeclared + 1; i < PG_NARGS(); i++)
	{
		const Oid *about = &((oidvector *) PG_GETARG_POINTER(ndeclared))
								->values[(Size) list_length(conditions) * ABOUT_ITEMS];
		Condition *condition = palloc(sizeof(Condition));
		Oid type = get_fn_expr_argtype(fcinfo->flinfo, i);

		*condition = (Condition){(AttrNumber) about[ABOUT_COLUMN], about[ABOUT_COLUMN_TYPE],
								 about[ABOUT_OPERATOR]};
		if (!PG_ARGISNULL(i))
			read_values(condition, PG_GETARG_DATUM(i),
						about[ABOUT_IS_LIST] ? get_base_element_type(type) : type,
						about[ABOUT_IS_LIST]);
		conditions = lappend(conditions, condition);
	}
	return conditions;
}

/* The condition on one of a leaf's key columns, or NULL */
static const Condition *
condition_on(List *conditions, const HmKey *key, int number, Relation named)
{
	Form_pg_attribute column = TupleDescAttr(key->desc, key->columns[number].attnum - 1);
	AttrNumber in_named = get_attnum(RelationGetRelid(named), NameStr(column->attname));
	ListCell *cell;

	foreach (cell, conditions)
	{
		const Condition *condition = lfirst(cell);

		if (condition->column == in_named && condition->column_type == column->atttypid &&
			op_in_opfamily(condition->opno, key->columns[number].family))
			return condition;
	}
	return NULL;
}

bool
hm_narrow_to_keys(HmHistoryRange *range, List *conditions, Relation leaf, Relation named)
{
	HmKey *key = hm_table_get(leaf)->key;
	const Condition *by_column[INDEX_MAX_KEYS];
	double count = 1;
	Datum *keys;

	if (conditions == NIL)
		return true;
	for (int i = 0; i < key->ncolumns; i++)
	{
		by_column[i] = condition_on(conditions, key, i, named);
		if (by_column[i] == NULL)
			return true;
		count *= by_column[i]->count;
	}
	if (count == 0)
		return false;
	if (count * key->ncolumns * sizeof(Datum) > Min(work_mem * 1024.0, MaxAllocSize))
		return true;

	/* Every combination: the digits of a key's number choose its columns' values. */
	keys = palloc((Size) count * key->ncolumns * sizeof(Datum));
	for (int64 number = 0; number < (int64) count; number++)
	{
		int64 digits = number;

		for (int i = 0; i < key->ncolumns; i++)
		{
			keys[number * key->ncolumns + i] = by_column[i]->values[digits % by_column[i]->count];
			digits /= by_column[i]->count;
		}
	}
	range->key = keys;
	range->more_keys = hm_key_sort_distinct(key, keys, (int64) count) - 1;
	return true;
}
