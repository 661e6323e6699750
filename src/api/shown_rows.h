/*
 * shown_rows.h
 *	  A table's rows as the caller may see them, through the table that it named.
 */
#ifndef HM_SHOWN_ROWS_H
#define HM_SHOWN_ROWS_H

#include "executor/tuptable.h"
#include "nodes/execnodes.h"

typedef struct HmShownRows HmShownRows;

/*
 * Prepare to show the rows of 'leaf' as rows of 'named', which is the leaf itself or an ancestor
 * whose row security applies.  The result lives in the current memory context.
 */
extern HmShownRows *hm_shown_rows(Relation leaf, Relation named);

extern bool hm_rows_may_be_hidden(const HmShownRows *rows);

/*
 * A flag for each of the leaf's attributes: is it needed to show these columns of the named table?
 * NULL if all are.  Column 0 stands for the whole row.
 */
extern const bool *hm_columns_to_read(const HmShownRows *rows, const Bitmapset *shown);

/*
 * A slot with the named table's columns, which lasts until the next call; NULL if a policy
 * hides it.
 */
extern TupleTableSlot *hm_show_slot(HmShownRows *rows, TupleTableSlot *slot);
extern TupleTableSlot *hm_show_row(HmShownRows *rows, HeapTuple row);

/* A slot that one of those returned, as a value of the named table's type. */
extern Datum hm_shown_as_datum(HmShownRows *rows, TupleTableSlot *shown);

/* The shown row as to_jsonb() gives it; null if 'row' is NULL or a policy hides it. */
extern NullableDatum hm_show_as_json(HmShownRows *rows, HeapTuple row);

/* Add a slot's values to the result of a materializing function; or nothing, given NULL. */
extern void hm_return_slot(ReturnSetInfo *result, TupleTableSlot *slot);

#endif
