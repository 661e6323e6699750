/*
 * json_key.h
 *	  A table's key, from a JSON object.
 */
#ifndef HM_JSON_KEY_H
#define HM_JSON_KEY_H

#include "executor/tuptable.h"
#include "utils/jsonb.h"
#include "utils/relcache.h"

/*
 * Read a leaf table's key columns.  'key' points into the result, a slot of the table that has NULL
 * in the other columns and needs no dropping.  Raises an error if the table has no key, or the
 * object lacks one of the columns.
 */
extern TupleTableSlot *hm_read_json_key(Relation rel, Jsonb *object, Datum *key);

#endif
