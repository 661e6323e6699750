/*
 * policy.h
 *	  Row security for the rows that an upsert replaces or deletes.
 *
 * The executor has checked the record against the INSERT policies.  As for ON CONFLICT DO UPDATE, a
 * row that the other policies protect raises an error; it is not skipped.
 */
#ifndef HM_POLICY_H
#define HM_POLICY_H

#include "access/htup.h"
#include "utils/relcache.h"

typedef struct HmPolicy HmPolicy;

/*
 * The policies of 'named', which is 'rel' or a table that it is a partition of, for 'user'.  NULL
 * if they do not apply to that user.  It lives in the current memory context.
 */
extern HmPolicy *hm_policy_create(Relation rel, Oid named, Oid user);

/* The same policies, for the rows of another partition */
extern HmPolicy *hm_policy_in_partition(const HmPolicy *policy, Relation rel);

extern bool hm_policy_shows_row(HmPolicy *policy, HeapTuple row);
extern void hm_policy_check_old_row(HmPolicy *policy, HeapTuple row, bool is_delete);

/* Either row may be NULL, but not both. */
extern void hm_policy_check_new_row(HmPolicy *policy, HeapTuple old, HeapTuple row);

#endif
