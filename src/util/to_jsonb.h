/*
 * to_jsonb.h
 *	  Calling to_jsonb() from C.
 */
#ifndef HM_TO_JSONB_H
#define HM_TO_JSONB_H

#include "utils/jsonb.h"

/* Convert a value that is not NULL.  For a row whose descriptor is blessed, pass RECORDOID. */
extern Jsonb *hm_to_jsonb(Datum value, Oid type);

#endif
