/*
 * merge_function.c
 *	  Finding and checking the function of a custom rule.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/value.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"
#include "utils/varlena.h"

#include "compat.h"
#include "rule/columns.h"
#include "rule/merge_function.h"

#define SIGNATURE_HINT                                                                             \
	"A merge function takes the stored row and the incoming row and returns a row, all of the "    \
	"table's row type or all anyelement."

/* How well a function's argument type suits a row type; the greater the better. */
typedef enum Fit
{
	FIT_NONE,
	FIT_POLYMORPHIC,
	FIT_SAME_COLUMNS, /* as a parent's row type suits its partitions */
	FIT_EXACT
} Fit;

/* Does 'desc' have every column of 'other', with the same name, type and typmod, in any order? */
static bool
has_columns_of(TupleDesc desc, TupleDesc other)
{
	for (int i = 0; i < other->natts; i++)
	{
		Form_pg_attribute wanted = TupleDescAttr(other, i);
		Form_pg_attribute found;
		AttrNumber attnum;

		if (wanted->attisdropped)
			continue;
		attnum = hm_find_column(desc, NameStr(wanted->attname));
		if (attnum == InvalidAttrNumber)
			return false;
		found = TupleDescAttr(desc, attnum - 1);
		if (strcmp(NameStr(found->attname), NameStr(wanted->attname)) != 0 ||
			found->atttypid != wanted->atttypid || found->atttypmod != wanted->atttypmod)
			return false;
	}
	return true;
}

/* How well a function with these two argument types suits rows of 'desc'. */
static Fit
fit_of(const Oid *argtypes, TupleDesc desc)
{
	TupleDesc other;

	if (argtypes[0] != argtypes[1])
		return FIT_NONE;
	if (argtypes[0] == ANYELEMENTOID)
		return FIT_POLYMORPHIC;
	if (get_typtype(argtypes[0]) != TYPTYPE_COMPOSITE)
		return FIT_NONE;
	if (argtypes[0] == desc->tdtypeid)
		return FIT_EXACT;

	other = lookup_rowtype_tupdesc_copy(argtypes[0], -1);
	return has_columns_of(desc, other) && has_columns_of(other, desc) ? FIT_SAME_COLUMNS : FIT_NONE;
}

/* Split the option's value, "name" or "schema.name", into a list of String nodes. */
static List *
qualified_name(const HmGivenOption *given)
{
	List *parts;
	List *name = NIL;
	ListCell *cell;

	if (!SplitIdentifierString(pstrdup(given->text), '.', &parts) || parts == NIL ||
		list_length(parts) > 2)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"%s\": \"%s\"", given->spelling, given->text),
				errhint("Give a function's name, with or without its schema."));
	foreach (cell, parts)
		name = lappend(name, makeString(lfirst(cell)));
	return name;
}

Oid
hm_find_merge_function(const HmGivenOption *given, TupleDesc desc)
{
	FuncCandidateList candidate =
		FuncnameGetCandidates(qualified_name(given), -1, NIL, false, false, false, true);
	Oid best = InvalidOid;
	Fit best_fit = FIT_NONE;
	bool ambiguous = false;

	if (candidate == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("function \"%s\" named in option \"%s\" does not exist", given->text,
					   given->spelling),
				errhint("Give its name alone, or with its schema. A function that names the "
						"table's row type is created after the table, and set by ALTER TABLE."));

	for (; candidate != NULL; candidate = candidate->next)
	{
		Fit fit = candidate->nargs == 2 ? fit_of(candidate->args, desc) : FIT_NONE;

		if (fit == best_fit)
			ambiguous = true;
		else if (fit > best_fit)
		{
			best = candidate->oid;
			best_fit = fit;
			ambiguous = false;
		}
	}

	if (best_fit == FIT_NONE)
		ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				errmsg("function \"%s\" named in option \"%s\" has the wrong arguments",
					   given->text, given->spelling),
				errhint(SIGNATURE_HINT));
	if (ambiguous || !OidIsValid(best))
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_FUNCTION),
				errmsg("function \"%s\" named in option \"%s\" is not unique", given->text,
					   given->spelling),
				errhint("Define one on this row type itself."));

	hm_check_may_execute(best);
	return best;
}

void
hm_check_may_execute(Oid function)
{
	AclResult result = hm_function_aclcheck(function, GetUserId());

	if (result != ACLCHECK_OK)
		aclcheck_error(result, OBJECT_FUNCTION, get_func_name(function));
}

/* A copy of the function's pg_proc row.  Raises an error if there is none. */
static HeapTuple
copy_of_function(Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));

	if (tuple == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("merge function with OID %u does not exist", function));
	return tuple;
}

void
hm_check_merge_function(Oid function, TupleDesc desc)
{
	Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(copy_of_function(function));
	const char *name = NameStr(proc->proname);

	if (proc->prokind != PROKIND_FUNCTION || proc->pronargs != 2 || proc->proretset ||
		proc->prorettype != proc->proargtypes.values[0] ||
		fit_of(proc->proargtypes.values, desc) == FIT_NONE)
		ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				errmsg("merge_function \"%s\" has the wrong signature", name),
				errhint(SIGNATURE_HINT));
	if (proc->provolatile != PROVOLATILE_IMMUTABLE)
		ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				errmsg("merge_function \"%s\" must be IMMUTABLE", name),
				errhint("Declare it IMMUTABLE, if its result depends on its arguments alone."));
	if (proc->prosecdef)
		ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				errmsg("merge_function \"%s\" must not be SECURITY DEFINER", name),
				errhint("Declare it SECURITY INVOKER."));
}

Oid
hm_merge_function_type(Oid function)
{
	Oid type = ((Form_pg_proc) GETSTRUCT(copy_of_function(function)))->prorettype;

	return type == ANYELEMENTOID ? InvalidOid : type;
}

char *
hm_merge_function_name(Oid function)
{
	Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(copy_of_function(function));

	return quote_qualified_identifier(get_namespace_name_or_temp(proc->pronamespace),
									  NameStr(proc->proname));
}
