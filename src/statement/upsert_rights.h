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

/* When the statement is unknown: any table that the current user could have named instead. */
extern Oid hm_find_upsert_rights(Relation rel);

#endif
