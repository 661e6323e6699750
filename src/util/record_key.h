/*
 * record_key.h
 *	  Finding a key in a record that is JSON, and whose values may not fit any type.
 */
#ifndef HM_RECORD_KEY_H
#define HM_RECORD_KEY_H

#include "utils/jsonb.h"

/*
 * Does the record have each of the key's fields, with the same value as text?  Names may differ in
 * case.  A record without those fields is taken for a change message, whose rows are looked into.
 */
extern bool hm_record_has_key(Jsonb *record, Jsonb *key);

#endif
