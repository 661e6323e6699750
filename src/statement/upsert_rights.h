/*
 * upsert_rights.h
 *	  The privileges that an upsert needs beyond INSERT.
 */
#ifndef HM_UPSERT_RIGHTS_H
#define HM_UPSERT_RIGHTS_H

#include "utils/relcache.h"

/* 'named' is the table that the statement names: 'rel', or one that it is a partition of. */
extern void hm_check_upsert_rights(Relation rel, Oid named, Oid user);

/* The same for a relation that the statement inserts into, if that is a view onto 'named'. */
extern void hm_check_upsert_rights_on_view(Relation rel, Oid named, Oid view, Oid user);

/*
 * For when the statement is unknown.  Returns 'rel' or an ancestor that the current user may upsert
 * into, preferring one without row security.  Raises an error if UPDATE or DELETE is lacking.
 */
extern Oid hm_find_upsert_rights(Relation rel);

#endif
