/*
 * rejected.h
 *	  The tables that can have rejected records.
 */
#ifndef HM_API_REJECTED_H
#define HM_API_REJECTED_H

#include "storage/lockdefs.h"
#include "utils/relcache.h"

/* Open a table of any access method, or a partitioned one, for its owner only. */
extern Relation hm_open_owned_target(Oid relid, LOCKMODE lock);

#endif
