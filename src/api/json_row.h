/*
 * json_row.h
 *	  A key, or a delete event, that a user gives as a JSON object.
 */
#ifndef HM_JSON_ROW_H
#define HM_JSON_ROW_H

#include "executor/tuptable.h"
#include "utils/jsonb.h"
#include "utils/relcache.h"

/*
 * Fill a virtual slot of the table with the columns of these numbers, which must all have a value,
 * and NULL in the others.  'what' names the object in errors.
 */
extern void hm_read_json_row(Relation rel, List *columns, Jsonb *object, const char *what,
							 TupleTableSlot *slot);

#endif
