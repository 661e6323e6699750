/*
 * to_jsonb.h
 *	  Calling to_jsonb() from C.
 */
#ifndef HM_TO_JSONB_H
#define HM_TO_JSONB_H

#include "utils/jsonb.h"

/* Convert a row whose descriptor is blessed. */
extern Jsonb *hm_row_to_jsonb(Datum row);

/*
 * The same for a row that may be bad.  If JSON cannot hold one of its values, as with \u0000 in a
 * json column, all of them are given as strings.  This runs a subtransaction.
 */
extern Jsonb *hm_bad_row_to_jsonb(Datum row);

#endif
