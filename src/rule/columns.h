/*
 * columns.h
 *	  Lists of columns in option values: 'a, b desc' and 'hits: sum, "odd, name": min'.
 */
#ifndef HM_COLUMNS_H
#define HM_COLUMNS_H

#include "access/tupdesc.h"

#include "rule/options.h"

typedef struct HmListedColumn
{
	AttrNumber attnum;
	int word; /* the value of the keyword that goes with it, or 0; 1 if it begins a group */
} HmListedColumn;

/* Allocate an element for a list of columns. */
extern HmListedColumn *hm_listed_column(AttrNumber attnum, int word);
extern bool hm_lists_column(List *columns, AttrNumber attnum);

/*
 * Parse the value of an option that names columns into a list of HmListedColumn, which is never
 * empty and has no repeats.  Raises an error for bad syntax, or for a name that is unknown,
 * ambiguous or repeated.
 */
extern List *hm_read_columns(const HmGivenOption *given, TupleDesc desc);

/* How many columns an option may name */
extern int hm_most_columns(const HmOption *option);

/* The option value that hm_read_columns() would parse into this list. */
extern char *hm_columns_to_text(HmOptionId id, List *columns, TupleDesc desc);

/*
 * The column with exactly this name, or else the only one that differs from it in case alone.
 * InvalidAttrNumber if there is none.  Dropped columns never match.
 */
extern AttrNumber hm_find_column(TupleDesc desc, const char *name);

static inline const char *
hm_column_name(TupleDesc desc, AttrNumber attnum)
{
	Assert(attnum >= 1 && attnum <= desc->natts);
	return NameStr(TupleDescAttr(desc, attnum - 1)->attname);
}

#endif
