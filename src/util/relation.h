/*
 * relation.h
 *	  Relations that a user names.
 */
#ifndef HM_RELATION_H
#define HM_RELATION_H

#include "storage/lockdefs.h"
#include "utils/relcache.h"

/* Open and lock a regclass argument.  That can be any OID, so a missing one is a user's error. */
extern Relation hm_open_named_relation(Oid relid, LOCKMODE lock);

/* The relation's name, schema-qualified and quoted as needed. */
extern char *hm_relation_in_sql(Relation rel);

/*
 * Does this backend hold the relation's lock in exactly this mode?  A stronger one does not count.
 */
extern bool hm_holds_relation_lock(Oid relid, LOCKMODE lock);

#endif
