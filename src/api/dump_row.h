/*
 * dump_row.h
 *	  The rows of hudimerge.dumped_marks.  They have names and values as text, and hold no OID.
 */
#ifndef HM_DUMP_ROW_H
#define HM_DUMP_ROW_H

#include "access/htup.h"
#include "utils/array.h"
#include "utils/relcache.h"

#include "compat.h"

#define DUMP_FORMAT 1

enum
{
	DUMP_FORMAT_COLUMN,
	DUMP_SCHEMA,
	DUMP_TABLE,
	DUMP_KEY, /* this and DUMP_VALUES: a column's name, its value, the next name, ... */
	DUMP_KIND,
	DUMP_COLUMN,
	DUMP_SENT_AT,
	DUMP_VALUES,
	DUMP_COLUMNS
};

/* The kinds of row that are not an HmMarkKind.  Their key is empty. */
#define DUMP_KIND_FLOOR 'f'
#define DUMP_KIND_REJECTED 'r'

/* Fill in the columns that say which table a row is about. */
extern void hm_dump_name_table(Oid relid, Datum *values);

/* Append a column's name and value to an array, which may be NULL at first. */
extern ArrayBuildState *hm_dump_add_pair(ArrayBuildState *pairs, Form_pg_attribute column,
										 Datum value);

/* A tuple of the table from such an array.  '*attnums' gets the columns, in the order given. */
extern HeapTuple hm_tuple_of_pairs(Relation rel, Datum array, List **attnums);

/* The number of the column that a text names.  Raises an error if there is none. */
extern AttrNumber hm_dump_find_column(Relation rel, Datum name);

extern HM_NORETURN void hm_report_malformed_dump(const char *detail);

#endif
