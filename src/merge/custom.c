/*
 * custom.c
 *	  Calling the user's merge function.
 *
 * A merger can outlive a change to the function, to the table's owner or to the current role, so
 * all of those are looked at again on every call.
 */
#include "postgres.h"

#include "access/tupconvert.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "pgstat.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "merge/custom.h"
#include "merge/kernel.h"
#include "merge/rights.h"
#include "merge/values.h"

struct HmCustom
{
	MemoryContext context;
	bool chosen_by_caller;
	SortSupport key; /* per key column */

	/* The rest is set at the first call, so that a reader never needs the function. */
	FmgrInfo function;
	TransactionId function_xmin; /* with the TID, says which pg_proc row that was made from */
	ItemPointerData function_tid;
	Oid runner; /* whom its cached plans were made for */

	TupleDesc argument_desc;		 /* a partition's function takes the parent's row type */
	TupleConversionMap *to_argument; /* NULL if the layouts are the same */
	TupleConversionMap *from_result;
};

HmCustom *
hm_custom_create(const HmRule *rule, bool chosen_by_caller)
{
	HmCustom *custom = palloc0(sizeof(HmCustom));

	custom->context = CurrentMemoryContext;
	custom->chosen_by_caller = chosen_by_caller;
	custom->key = palloc0(sizeof(SortSupportData) * rule->nkeys);
	for (int i = 0; i < rule->nkeys; i++)
	{
		Form_pg_attribute column = TupleDescAttr(rule->desc, rule->key[i] - 1);

		hm_prepare_sort(&custom->key[i], column->atttypid, column->attcollation, false);
	}
	return custom;
}

static Oid
owner_of(Oid relid)
{
	Oid owner = GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(relid));

	if (!OidIsValid(owner))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	return owner;
}

/*
 * Check again what ALTER FUNCTION or REVOKE can change.  'chooser' is the role that needs EXECUTE:
 * the table's owner, or the caller who named the function.
 */
static void
check_function(const HmCustom *custom, Form_pg_proc form, Oid chooser)
{
	AclResult permission;

	if (form->provolatile != PROVOLATILE_IMMUTABLE)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				 errmsg("merge function %s must be IMMUTABLE", format_procedure(form->oid))));
	if (form->prosecdef && !custom->chosen_by_caller)
		ereport(ERROR, (errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
						errmsg("merge function %s must not be SECURITY DEFINER",
							   format_procedure(form->oid))));

	permission = hm_function_aclcheck(form->oid, chooser);
	if (permission != ACLCHECK_OK)
		aclcheck_error(permission, OBJECT_FUNCTION, NameStr(form->proname));
	InvokeFunctionExecuteHook(form->oid);
}

/* Check the signature, and set up the FmgrInfo and row conversions in the merger's context. */
static void
load_function(HmCustom *custom, const HmRule *rule, Form_pg_proc form)
{
	MemoryContext caller = MemoryContextSwitchTo(custom->context);
	TupleDesc desc;
	Expr *argument;

	if (form->pronargs != 2 || form->proretset || form->prokind != PROKIND_FUNCTION ||
		form->proargtypes.values[0] != form->prorettype ||
		form->proargtypes.values[1] != form->prorettype)
		ereport(ERROR, (errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
						errmsg("merge function %s must take two rows and return one of their type",
							   format_procedure(form->oid))));

	if (IsPolymorphicType(form->prorettype) || form->prorettype == rule->desc->tdtypeid)
		desc = BlessTupleDesc(CreateTupleDescCopy(rule->desc));
	else
		desc = lookup_rowtype_tupdesc_copy(form->prorettype, -1);
	custom->argument_desc = desc;
	custom->to_argument = convert_tuples_by_name(rule->desc, desc);
	custom->from_result = convert_tuples_by_name(desc, rule->desc);

	/* A polymorphic function learns its types from the call's expression. */
	argument = (Expr *) makeNullConst(desc->tdtypeid, desc->tdtypmod, InvalidOid);
	fmgr_info(form->oid, &custom->function);
	fmgr_info_set_expr((Node *) makeFuncExpr(form->oid, desc->tdtypeid,
											 list_make2(argument, argument), InvalidOid, InvalidOid,
											 COERCE_EXPLICIT_CALL),
					   &custom->function);
	MemoryContextSwitchTo(caller);
}

/*
 * Check the function before a call.  Load it again if its pg_proc row has changed, or the role that
 * runs it has, since plans that it cached were made for the old role.
 */
static void
prepare_call(HmCustom *custom, const HmRule *rule)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(rule->merge_function));
	Oid chooser = custom->chosen_by_caller ? GetUserId() : owner_of(rule->relid);
	Oid runner = hm_role_with_shared_rights(GetUserId(), chooser);

	if (!HeapTupleIsValid(tuple))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("merge function with OID %u does not exist", rule->merge_function)));
	check_function(custom, (Form_pg_proc) GETSTRUCT(tuple), chooser);

	if (custom->runner != runner ||
		custom->function_xmin != HeapTupleHeaderGetRawXmin(tuple->t_data) ||
		!ItemPointerEquals(&custom->function_tid, &tuple->t_self))
	{
		load_function(custom, rule, (Form_pg_proc) GETSTRUCT(tuple));
		custom->runner = runner;
		custom->function_xmin = HeapTupleHeaderGetRawXmin(tuple->t_data);
		custom->function_tid = tuple->t_self;
	}
	ReleaseSysCache(tuple);
}

/*
 * Make a row Datum of a tuple.  It is formed anew, because the tuple may lack trailing attributes
 * or hold TOAST pointers, and a row value may not.
 */
static Datum
make_argument(HmMerger *merger, HeapTuple tuple)
{
	HmCustom *custom = merger->custom;
	Datum *values;
	bool *nulls;

	if (custom->to_argument != NULL)
		return HeapTupleGetDatum(execute_attr_map_tuple(tuple, custom->to_argument));

	values = palloc(sizeof(Datum) * merger->desc->natts);
	nulls = palloc(sizeof(bool) * merger->desc->natts);
	heap_deform_tuple(tuple, merger->desc, values, nulls);
	for (int i = 0; i < merger->desc->natts; i++)
		nulls[i] |= merger->roles[i] == HM_ROLE_DROPPED;
	return HeapTupleGetDatum(heap_form_tuple(custom->argument_desc, values, nulls));
}

/*
 * Call the function.  A table's function runs as custom->runner in a security-restricted operation,
 * and its changes to settings are undone.  After an error, the abort of the (sub)transaction
 * restores the role and the settings.
 */
static Datum
invoke(HmCustom *custom, FunctionCallInfo call)
{
	PgStat_FunctionCallUsage usage;
	Oid user = InvalidOid;
	int security = 0;
	int nest_level = 0;
	Datum result;

	if (!custom->chosen_by_caller)
	{
		GetUserIdAndSecContext(&user, &security);
		SetUserIdAndSecContext(custom->runner, security | SECURITY_LOCAL_USERID_CHANGE |
												   SECURITY_RESTRICTED_OPERATION);
		nest_level = NewGUCNestLevel();
	}

	pgstat_init_function_usage(call, &usage);
	result = FunctionCallInvoke(call);
	pgstat_end_function_usage(&usage, true);

	if (!custom->chosen_by_caller)
	{
		AtEOXact_GUC(false, nest_level);
		SetUserIdAndSecContext(user, security);
	}
	return result;
}

/* Copy the function's result into a tuple with the rule's descriptor. */
static HeapTuple
read_result(HmMerger *merger, Datum result)
{
	HmCustom *custom = merger->custom;
	HeapTupleData tuple = {.t_data = DatumGetHeapTupleHeader(result)};
	Oid type = HeapTupleHeaderGetTypeId(tuple.t_data);
	int32 typmod = HeapTupleHeaderGetTypMod(tuple.t_data);
	HeapTuple row = &tuple;

	tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
	ItemPointerSetInvalid(&tuple.t_self);

	if (type != custom->argument_desc->tdtypeid || typmod != custom->argument_desc->tdtypmod)
	{
		TupleConversionMap *map = convert_tuples_by_position(
			lookup_rowtype_tupdesc_copy(type, typmod), custom->argument_desc,
			"merge function returned a row of another type");

		if (map != NULL)
			row = execute_attr_map_tuple(row, map);
	}
	if (custom->from_result != NULL)
		return execute_attr_map_tuple(row, custom->from_result);
	return heap_copytuple(row);
}

static void
check_key_is_kept(HmMerger *merger, HeapTuple stored, HeapTuple result)
{
	const HmRule *rule = merger->rule;

	for (int i = 0; i < rule->nkeys; i++)
	{
		bool was_null;
		bool is_null;
		Datum before = heap_getattr(stored, rule->key[i], merger->desc, &was_null);
		Datum after = heap_getattr(result, rule->key[i], merger->desc, &is_null);

		if (ApplySortComparator(before, was_null, after, is_null, &merger->custom->key[i]) != 0)
			ereport(ERROR,
					(errcode(ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION),
					 errmsg("merge function %s changed key column \"%s\"",
							format_procedure(rule->merge_function),
							NameStr(TupleDescAttr(merger->desc, rule->key[i] - 1)->attname))));
	}
}

/*
 * Return 'row' with the meta columns of 'source'.  They describe the record that last changed the
 * row, whatever the function put in them.
 */
static HeapTuple
with_meta_columns_of(HmMerger *merger, HeapTuple row, HeapTuple source)
{
	const HmRule *rule = merger->rule;
	AttrNumber meta[] = {rule->commit_time_column, rule->commit_seqno_column,
						 rule->record_key_column};
	int columns[lengthof(meta)];
	Datum values[lengthof(meta)];
	bool nulls[lengthof(meta)];
	int count = 0;

	for (size_t i = 0; i < lengthof(meta); i++)
	{
		if (meta[i] == InvalidAttrNumber)
			continue;
		columns[count] = meta[i];
		values[count] = heap_getattr(source, meta[i], merger->desc, &nulls[count]);
		count++;
	}
	if (count == 0)
		return row;
	return heap_modify_tuple_by_cols(row, merger->desc, count, columns, values, nulls);
}

HeapTuple
hm_custom_merge(HmMerger *merger, HeapTuple stored, HeapTuple incoming)
{
	HmCustom *custom = merger->custom;
	LOCAL_FCINFO(call, 2);
	Datum result;
	HeapTuple row;

	Assert(custom != NULL && stored != NULL);
	prepare_call(custom, merger->rule);
	InitFunctionCallInfoData(*call, &custom->function, 2, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){.value = make_argument(merger, stored)};
	call->args[1] = (NullableDatum){.value = make_argument(merger, incoming)};

	result = invoke(custom, call);
	if (call->isnull)
		return NULL;

	row = read_result(merger, result);
	check_key_is_kept(merger, stored, row);
	if (hm_is_delete_event(merger, row))
		return NULL;
	return hm_rows_are_identical(merger, row, stored) ? stored
													  : with_meta_columns_of(merger, row, incoming);
}
