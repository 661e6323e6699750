/*
 * row_rule.h
 *	  The rule of a function that is given row values and options: merge() and merge_agg().
 */
#ifndef HM_ROW_RULE_H
#define HM_ROW_RULE_H

#include "fmgr.h"
#include "utils/jsonb.h"

#include "staging/record_buffer.h"

typedef struct HmRowType
{
	Oid type;
	int32 typmod;
	Oid declared; /* the same, or a domain over it */
} HmRowType;

/* The rule that some options give for one row type.  A call site keeps a chain of them. */
typedef struct HmRowRule
{
	struct HmRowRule *next;
	MemoryContext context;
	HmRowType row_type;
	bool is_domain;
	Jsonb *options;
	HmRule *rule;
	HmBuffering buffering;
} HmRowRule;

/* Raises an error if the argument is NULL. */
extern Jsonb *hm_options_argument(FunctionCallInfo fcinfo, int argno);

/* Return a non-null row argument as a tuple.  Raises an error if its type is not a row type. */
extern HeapTupleData hm_row_argument(FunctionCallInfo fcinfo, int argno);

/* The type of a row that has the declared type of the call's second argument */
extern HmRowType hm_row_type(FunctionCallInfo fcinfo, HeapTuple row);

/* Was the rule made for this type and for these very options? */
extern bool hm_row_rule_fits(const HmRowRule *rule, HmRowType row_type, const Jsonb *options);

/* Build a rule in a context of its own under fn_mcxt.  Raises an error for bad options. */
extern HmRowRule *hm_row_rule_create(FunctionCallInfo fcinfo, HmRowType row_type,
									 const Jsonb *options);

/* Make the function's result from a row, or NULL, and check it against the domain, if any. */
extern Datum hm_return_row(FunctionCallInfo fcinfo, const HmRowRule *rule, HeapTuple row);

#endif
