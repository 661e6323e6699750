/*
 * time_aggregates.c
 *	  commit_time_agg() and event_time_agg().
 *
 * event_time_agg() keeps a group's winner in one allocation, which later winners reuse, so that a
 * hash aggregate holds many groups and knows their size.
 */
#include "postgres.h"

#include "fmgr.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "merge/merge.h"
#include "staging/aggregate.h"

PG_FUNCTION_INFO_V1(hm_commit_time_step);
PG_FUNCTION_INFO_V1(hm_event_time_step);
PG_FUNCTION_INFO_V1(hm_event_time_combine);
PG_FUNCTION_INFO_V1(hm_event_time_serialize);
PG_FUNCTION_INFO_V1(hm_event_time_deserialize);
PG_FUNCTION_INFO_V1(hm_event_time_final);

typedef struct ArgumentType
{
	Oid type;
	Oid collation;
} ArgumentType;

typedef struct Argument
{
	ArgumentType declared;
	int16 length;
	bool by_value;
	SortSupportData sort;
} Argument;

/* The types of a call's arguments: the value first, then the ordering.  Cached in fn_extra. */
typedef struct Signature
{
	int nargs;
	Argument args[FLEXIBLE_ARRAY_MEMBER];
} Signature;

/* The transition state of event_time_agg(): the arguments of the row that leads so far */
typedef struct Winner
{
	Signature *signature;
	uint32 capacity; /* the size of this allocation */
	bool value_is_null;
	Datum args[FLEXIBLE_ARRAY_MEMBER]; /* those passed by reference follow */
} Winner;

/* Transition function of commit_time_agg(): the last value wins, even if it is NULL. */
Datum
hm_commit_time_step(PG_FUNCTION_ARGS)
{
	fcinfo->isnull = PG_ARGISNULL(1);
	return PG_GETARG_DATUM(1);
}

/*
 * Build a signature, and cache it in 'owner'.  Raises an error if an ordering type cannot be
 * sorted.
 */
static Signature *
make_signature(FmgrInfo *owner, const ArgumentType *types, int nargs)
{
	MemoryContext caller = MemoryContextSwitchTo(owner->fn_mcxt);
	Signature *signature = palloc0(offsetof(Signature, args) + sizeof(Argument) * nargs);

	signature->nargs = nargs;
	for (int i = 0; i < nargs; i++)
	{
		Argument *arg = &signature->args[i];

		arg->declared = types[i];
		get_typlenbyval(types[i].type, &arg->length, &arg->by_value);
		if (i > 0)
			hm_prepare_sort(&arg->sort, types[i].type, types[i].collation, false);
	}
	MemoryContextSwitchTo(caller);
	owner->fn_extra = signature;
	return signature;
}

static bool
has_types(List *args, const ArgumentType *types, int nargs)
{
	if (list_length(args) != nargs)
		return false;
	for (int i = 0; i < nargs; i++)
		if (exprType(list_nth(args, i)) != types[i].type)
			return false;
	return true;
}

/*
 * Find the ordering arguments' collations for a call as a window function.  PostgreSQL does not
 * tell us which of the node's calls this is, so look at all that it could be, and raise an error
 * unless they agree.
 */
static void
read_window_collations(FunctionCallInfo fcinfo, ArgumentType *types, int nargs)
{
	Oid schema = get_func_namespace(fcinfo->flinfo->fn_oid);
	bool found = false;
	ListCell *cell;

	foreach (cell, castNode(WindowAggState, fcinfo->context)->funcs)
	{
		WindowFunc *call = lfirst_node(WindowFuncExprState, cell)->wfunc;

		if (get_func_namespace(call->winfnoid) != schema ||
			call->inputcollid != PG_GET_COLLATION() || !has_types(call->args, types, nargs))
			continue;
		for (int i = 1; i < nargs; i++)
		{
			Oid collation = exprCollation(list_nth(call->args, i));

			if (found && collation != types[i].collation)
				ereport(ERROR,
						(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						 errmsg("calls of event_time_agg over one window differ only in collation"),
						 errhint("Compute one of them in a subquery.")));
			types[i].collation = collation;
		}
		found = true;
	}
}

/*
 * Build the signature of the current call.  Each argument's collation is read from its own
 * expression, because the call as a whole has none if they differ.
 */
static Signature *
signature_of_call(FunctionCallInfo fcinfo)
{
	ArgumentType types[FUNC_MAX_ARGS] = {0};
	Aggref *call = AggGetAggref(fcinfo);
	int nargs = PG_NARGS() - 1;

	(void) hm_aggregate_context(fcinfo);
	for (int i = 0; i < nargs; i++)
	{
		types[i].type = get_fn_expr_argtype(fcinfo->flinfo, i + 1);
		if (call != NULL)
			types[i].collation =
				exprCollation((Node *) list_nth_node(TargetEntry, call->args, i)->expr);
	}
	if (call == NULL)
		read_window_collations(fcinfo, types, nargs);
	return make_signature(fcinfo->flinfo, types, nargs);
}

static inline bool
is_expanded(const Argument *arg, Datum value)
{
	return arg->length == -1 && VARATT_IS_EXTERNAL_EXPANDED(DatumGetPointer(value));
}

/* The bytes needed to store a by-reference value, flattened if it is expanded. */
static inline Size
size_of(const Argument *arg, Datum value)
{
	if (arg->length != -1)
		return datumGetSize(value, false, arg->length);
	return is_expanded(arg, value) ? EOH_get_flat_size(DatumGetEOHP(value))
								   : VARSIZE_ANY(DatumGetPointer(value));
}

/*
 * Copy 'args' into 'winner' and return it.  If it is NULL or too small, replace it by a new one in
 * 'context'.  'args' must not point into 'winner'.
 */
static Winner *
store_winner(Winner *winner, Signature *signature, const NullableDatum *args, MemoryContext context)
{
	int nargs = signature->nargs;
	Size head = MAXALIGN(offsetof(Winner, args) + sizeof(Datum) * nargs);
	Size needed = head;
	char *space;

	for (int i = 0; i < nargs; i++)
		if (!signature->args[i].by_value && !args[i].isnull)
			needed += MAXALIGN(size_of(&signature->args[i], args[i].value));

	if (winner == NULL || winner->capacity < needed)
	{
		/* The allocator rounds small requests up anyway. */
		if (needed < ALLOCSET_SEPARATE_THRESHOLD)
			needed = pg_nextpower2_32((uint32) needed);
		if (winner != NULL)
			pfree(winner);
		winner = MemoryContextAlloc(context, needed);
		winner->signature = signature;
		winner->capacity = (uint32) needed;
	}

	winner->value_is_null = args[0].isnull;
	space = (char *) winner + head;
	for (int i = 0; i < nargs; i++)
	{
		const Argument *arg = &signature->args[i];
		Size size;

		winner->args[i] = args[i].value;
		if (arg->by_value || args[i].isnull)
			continue;
		size = size_of(arg, args[i].value);
		if (is_expanded(arg, args[i].value))
			EOH_flatten_into(DatumGetEOHP(args[i].value), space, size);
		else
			memcpy(space, DatumGetPointer(args[i].value), size);
		winner->args[i] = PointerGetDatum(space);
		space += MAXALIGN(size);
	}
	return winner;
}

/* Do 'args' have a lower ordering than the winner?  On a tie they do not, so the later row wins. */
static inline bool
loses_to(const Winner *winner, const NullableDatum *args)
{
	Signature *signature = winner->signature;

	for (int i = 1; i < signature->nargs; i++)
	{
		int order = ApplySortComparator(args[i].value, false, winner->args[i], false,
										&signature->args[i].sort);

		if (order != 0)
			return order < 0;
	}
	return false;
}

void
hm_reject_null_ordering(int argument)
{
	ereport(ERROR, (errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("null value in ordering argument %d of event_time_agg", argument),
					errhint("Leave such rows out with FILTER, or rank them with COALESCE.")));
}

/* Transition function of event_time_agg().  A NULL ordering argument is an error. */
Datum
hm_event_time_step(PG_FUNCTION_ARGS)
{
	Winner *winner = PG_ARGISNULL(0) ? NULL : (Winner *) PG_GETARG_POINTER(0);
	Signature *signature = fcinfo->flinfo->fn_extra;
	const NullableDatum *args = &fcinfo->args[1];

	if (unlikely(signature == NULL))
		signature = signature_of_call(fcinfo);

	for (int i = 1; i < signature->nargs; i++)
		if (args[i].isnull)
			hm_reject_null_ordering(i);

	if (winner != NULL && loses_to(winner, args))
		PG_RETURN_POINTER(winner);
	PG_RETURN_POINTER(store_winner(winner, signature, args, hm_aggregate_context(fcinfo)));
}

/* Combine function of event_time_agg().  On a tie the second state wins. */
Datum
hm_event_time_combine(PG_FUNCTION_ARGS)
{
	MemoryContext context = hm_aggregate_context(fcinfo);
	Winner *winner = PG_ARGISNULL(0) ? NULL : (Winner *) PG_GETARG_POINTER(0);

	if (!PG_ARGISNULL(1))
	{
		Winner *other = (Winner *) PG_GETARG_POINTER(1);
		NullableDatum *args = palloc0(sizeof(NullableDatum) * other->signature->nargs);

		for (int i = 0; i < other->signature->nargs; i++)
			args[i].value = other->args[i];
		args[0].isnull = other->value_is_null;
		if (winner == NULL || !loses_to(winner, args))
			winner = store_winner(winner, other->signature, args, context);
	}
	fcinfo->isnull = winner == NULL;
	PG_RETURN_POINTER(winner);
}

/*
 * Serialize a state as the number of arguments, their types and collations, then their values.  The
 * types are included because the node that combines states does not have the original arguments.
 */
Datum
hm_event_time_serialize(PG_FUNCTION_ARGS)
{
	Winner *winner = (Winner *) PG_GETARG_POINTER(0);
	Signature *signature = winner->signature;
	Size size = VARHDRSZ + 1 + sizeof(ArgumentType) * signature->nargs;
	bytea *result;
	char *cursor;

	for (int i = 0; i < signature->nargs; i++)
		size += datumEstimateSpace(winner->args[i], i == 0 && winner->value_is_null,
								   signature->args[i].by_value, signature->args[i].length);
	result = palloc(size);
	SET_VARSIZE(result, size);

	cursor = VARDATA(result);
	*cursor++ = (char) signature->nargs;
	for (int i = 0; i < signature->nargs; i++, cursor += sizeof(ArgumentType))
		memcpy(cursor, &signature->args[i].declared, sizeof(ArgumentType));
	for (int i = 0; i < signature->nargs; i++)
		datumSerialize(winner->args[i], i == 0 && winner->value_is_null,
					   signature->args[i].by_value, signature->args[i].length, &cursor);
	PG_RETURN_BYTEA_P(result);
}

/* The result is only for the combine function to copy from: its values are allocated separately. */
Datum
hm_event_time_deserialize(PG_FUNCTION_ARGS)
{
	bytea *serialized = PG_GETARG_BYTEA_PP(0);
	char *cursor = VARDATA_ANY(serialized);
	int nargs = (unsigned char) *cursor++;
	Winner *winner = palloc0(offsetof(Winner, args) + sizeof(Datum) * nargs);
	bool isnull;

	winner->signature = fcinfo->flinfo->fn_extra;
	if (winner->signature == NULL)
	{
		ArgumentType types[FUNC_MAX_ARGS];

		(void) hm_aggregate_context(fcinfo);
		memcpy(types, cursor, sizeof(ArgumentType) * nargs);
		winner->signature = make_signature(fcinfo->flinfo, types, nargs);
	}
	cursor += sizeof(ArgumentType) * nargs;

	for (int i = 0; i < nargs; i++)
		winner->args[i] = datumRestore(&cursor, i == 0 ? &winner->value_is_null : &isnull);
	PG_RETURN_POINTER(winner);
}

Datum
hm_event_time_final(PG_FUNCTION_ARGS)
{
	Winner *winner = PG_ARGISNULL(0) ? NULL : (Winner *) PG_GETARG_POINTER(0);
	Argument *value;

	if (winner == NULL || winner->value_is_null)
		PG_RETURN_NULL();
	value = &winner->signature->args[0];

	/*
	 * A row that came through a sort has a short header.  Unpack it now, not at each field access.
	 */
	if (value->length == -1 && VARATT_IS_SHORT(DatumGetPointer(winner->args[0])) &&
		!VARATT_IS_EXTERNAL(DatumGetPointer(winner->args[0])))
		PG_RETURN_POINTER(PG_DETOAST_DATUM(winner->args[0]));
	return datumCopy(winner->args[0], value->by_value, value->length);
}
