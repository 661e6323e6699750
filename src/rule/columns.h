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
	int word; /* the value of the keyword that goes with it, or 0 */
} HmListedColumn;

extern HmListedColumn *hm_listed_column(AttrNumber attnum, int word);
extern bool hm_lists_column(List *columns, AttrNumber attnum);

/* Read the value of an option that names columns.  The list is never empty and has no repeats. */
extern List *hm_read_columns(const HmGivenOption *given, TupleDesc desc);

/* The text that reads back as this list. */
extern char *hm_columns_to_text(HmOptionId id, List *columns, TupleDesc desc);

/* By exact name, else by the only match that ignores case; else InvalidAttrNumber. */
extern AttrNumber hm_find_column(TupleDesc desc, const char *name);

static inline const char *
hm_column_name(TupleDesc desc, AttrNumber attnum)
{
	return NameStr(TupleDescAttr(desc, attnum - 1)->attname);
}

#endif
