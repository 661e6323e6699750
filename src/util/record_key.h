/*
 * record_key.h
 *	  Finding a key in a record that is JSON, and whose values may not fit any type.
 */
#ifndef HM_RECORD_KEY_H
#define HM_RECORD_KEY_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/*
 * Do the record and the key have the same value, as text or in the column's type, for each of these
 * Form_pg_attributes?  Names may differ in case.  A record with none of them is taken for a change
 * message, whose rows are looked into.
 */
extern bool hm_record_has_key(Jsonb *record, Jsonb *key, List *columns);

#endif
