/*
 * as_of.h
 *	  The rows of hudimerge.as_of(), one at a time.
 */
#ifndef HM_AS_OF_H
#define HM_AS_OF_H

#include "executor/tuptable.h"
#include "fmgr.h"

typedef struct HmAsOf HmAsOf;

/*
 * Lock the table and its leaves in AccessShareLock mode, check the user's rights, and resolve the
 * instant, which may wait for a commit.  The result lives in a child of the current memory context.
 */
extern HmAsOf *hm_as_of_begin(Oid relid, NullableDatum instant, Oid instant_type);

/* A slot with the table's columns, or NULL at the end. */
extern TupleTableSlot *hm_as_of_next(HmAsOf *as_of);

/* Start again from the first row, at the same instant and under the same snapshot. */
extern void hm_as_of_rewind(HmAsOf *as_of);
extern void hm_as_of_end(HmAsOf *as_of);

extern PGDLLEXPORT Datum hm_sql_as_of(PG_FUNCTION_ARGS);

#endif
