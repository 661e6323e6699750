/*
 * missing.c
 *	  Which columns a partial record leaves out.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "merge/kernel.h"
#include "merge/missing.h"
#include "merge/placeholder.h"
#include "merge/values.h"
#include "rule/columns.h"

/* How to tell from its value that a column is missing.  At most one of the first three is set. */
typedef struct ColumnTest
{
	bool null_is_missing;
	HmEquality *equality; /* with default_value */
	HmPlaceholder *placeholder;

	Datum default_value;
} ColumnTest;

struct HmMissingTest
{
	ColumnTest *columns;
};

/*
 * The column's default, or else its type's.  NULL if it has none, or is generated or an identity.
 */
static Node *
default_expression(TupleDesc desc, AttrNumber attnum)
{
	Form_pg_attribute column = TupleDescAttr(desc, attnum - 1);

	if (column->attgenerated || column->attidentity)
		return NULL;
	for (int i = 0; desc->constr != NULL && i < desc->constr->num_defval; i++)
		if (desc->constr->defval[i].adnum == attnum)
			return stringToNode(desc->constr->defval[i].adbin);
	return get_typdefault(column->atttypid);
}

NullableDatum
hm_constant_default(TupleDesc desc, AttrNumber attnum)
{
	Form_pg_attribute column = TupleDescAttr(desc, attnum - 1);
	Node *expression = default_expression(desc, attnum);
	NullableDatum result = {.isnull = true};
	EState *estate;

	/* Only the value is wanted, so it need not pass the domain's constraints. */
	while (expression != NULL && IsA(expression, CoerceToDomain))
		expression = (Node *) ((CoerceToDomain *) expression)->arg;
	if (expression == NULL || contain_mutable_functions(expression))
		return result;

	estate = CreateExecutorState();
	result.value = ExecEvalExprSwitchContext(ExecPrepareExpr((Expr *) expression, estate),
											 GetPerTupleExprContext(estate), &result.isnull);
	if (!result.isnull)
		result.value = datumCopy(result.value, column->attbyval, column->attlen);
	FreeExecutorState(estate);
	return result;
}

HmMissingTest *
hm_missing_test_create(const HmMerger *merger)
{
	const HmRule *rule = merger->rule;
	HmMissingTest *test = palloc(sizeof(HmMissingTest));

	test->columns = palloc0(sizeof(ColumnTest) * merger->desc->natts);
	for (int i = 0; i < merger->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(merger->desc, i);
		ColumnTest *column = &test->columns[i];

		if (merger->roles[i] != HM_ROLE_PARTIAL)
			continue;

		if (rule->partial_update == HM_PARTIAL_IGNORE_NULLS)
			column->null_is_missing = true;
		else if (rule->partial_update == HM_PARTIAL_FILL_UNAVAILABLE)
			column->placeholder =
				hm_placeholder_create(rule->unavailable_value, attribute->atttypid);
		else if (rule->partial_update == HM_PARTIAL_IGNORE_DEFAULTS)
		{
			NullableDatum constant = hm_constant_default(merger->desc, i + 1);

			column->null_is_missing = constant.isnull;
			column->default_value = constant.value;
			if (!constant.isnull)
				column->equality = hm_equality_create(attribute);
		}
	}
	return test;
}

/*
 * Like hm_find_column(), for a text value.  This runs for every record, and names are nearly always
 * exact, so try that first without folding case.
 */
static AttrNumber
find_column(TupleDesc desc, const text *name)
{
	size_t length = VARSIZE_ANY_EXHDR(name);
	char wanted[NAMEDATALEN];

	if (length >= NAMEDATALEN)
		return InvalidAttrNumber;
	memcpy(wanted, VARDATA_ANY(name), length);
	wanted[length] = '\0';
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (!column->attisdropped && strcmp(NameStr(column->attname), wanted) == 0)
			return (AttrNumber) (i + 1);
	}
	return hm_find_column(desc, wanted);
}

/* Raise an error unless a record may leave out the column of this name, which may be NULL. */
static void
check_name(const HmRule *rule, const text *name)
{
	const char *list = hm_column_name(rule->desc, rule->missing_column);
	AttrNumber attnum;

	if (name == NULL)
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("missing column \"%s\" contains a null name", list)));

	attnum = find_column(rule->desc, name);
	if (attnum == InvalidAttrNumber)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
						errmsg("column \"%s\" named in \"%s\" does not exist",
							   text_to_cstring(name), list)));

	if (hm_rule_is_key(rule, attnum) || hm_rule_is_ordering(rule, attnum))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("column \"%s\" named in \"%s\" cannot be left out",
							   text_to_cstring(name), list),
						errdetail("Every record needs its key and ordering columns.")));
}

/*
 * Flag the columns that a list names or, if 'missing' is NULL, check the names.  Flagging passes
 * over bad names, since a stored row's list may be older than a change to the table.
 */
static void
read_names(HmMerger *merger, Datum list, bool *missing)
{
	ArrayType *array = DatumGetArrayTypeP(list);
	ArrayMetaState element = {.typlen = -1, .typbyval = false, .typalign = TYPALIGN_INT};
	ArrayIterator iterator;
	Datum value;
	bool isnull;

	element.element_type = ARR_ELEMTYPE(array);
	iterator = array_create_iterator(array, 0, &element);
	while (array_iterate(iterator, &value, &isnull))
	{
		const text *name = isnull ? NULL : (const text *) DatumGetPointer(value);

		if (missing == NULL)
			check_name(merger->rule, name);
		else if (name != NULL)
		{
			AttrNumber attnum = find_column(merger->desc, name);

			if (attnum != InvalidAttrNumber && merger->roles[attnum - 1] == HM_ROLE_PARTIAL)
				missing[attnum - 1] = true;
		}
	}
	array_free_iterator(iterator);
	if ((Pointer) array != DatumGetPointer(list))
		pfree(array);
}

void
hm_find_missing(HmMerger *merger, const Datum *values, const bool *nulls, bool *missing)
{
	AttrNumber list = merger->rule->missing_column;

	Assert(merger->missing != NULL);
	for (int i = 0; i < merger->desc->natts; i++)
	{
		const ColumnTest *test = &merger->missing->columns[i];

		if (nulls[i])
			missing[i] = test->null_is_missing;
		else if (test->equality != NULL)
			missing[i] = hm_values_equal(test->equality, values[i], test->default_value);
		else
			missing[i] =
				test->placeholder != NULL && hm_is_placeholder(test->placeholder, values[i]);
	}
	if (list != InvalidAttrNumber && !nulls[list - 1])
		read_names(merger, values[list - 1], missing);
}

void
hm_check_missing_names(HmMerger *merger, HeapTuple tuple)
{
	Datum list;
	bool isnull;

	if (merger->rule->missing_column == InvalidAttrNumber)
		return;
	list = heap_getattr(tuple, merger->rule->missing_column, merger->desc, &isnull);
	if (!isnull)
		read_names(merger, list, NULL);
}
