/*
 * convert.h
 *	  Taking rows and marks from one partition's order of columns to another's.
 *
 * The results are in the current memory context, or are what was given.
 */
#ifndef HM_WRITE_CONVERT_H
#define HM_WRITE_CONVERT_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "nodes/pg_list.h"

/* A row, or a record with its left-out columns.  NULL stays NULL. */
extern HeapTuple hm_convert_row(HeapTuple row, TupleDesc from, TupleDesc to);
extern List *hm_convert_marks(List *marks, TupleDesc from, TupleDesc to);

#endif
