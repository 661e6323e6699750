/*
 * relation.h
 *	  Relations that a user names.
 */
#ifndef HM_RELATION_H
#define HM_RELATION_H

#include "storage/lockdefs.h"
#include "utils/relcache.h"

/* For a regclass argument, which can be any number. */
extern Relation hm_open_named_relation(Oid relid, LOCKMODE lock);

/* With its schema, and quoted. */
extern char *hm_relation_in_sql(Relation rel);

/* Does this transaction hold a lock of this very mode on a relation? */
extern bool hm_holds_relation_lock(Oid relid, LOCKMODE lock);

#endif
