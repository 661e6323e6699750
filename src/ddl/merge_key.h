/*
 * merge_key.h
 *	  What DDL does for a merge_key, and for the options that stand for a key.
 */
#ifndef HM_DDL_MERGE_KEY_H
#define HM_DDL_MERGE_KEY_H

#include "utils/relcache.h"

#include "ddl/ddl.h"
#include "rule/settings.h"
#include "rule/types.h"

/*
 * For a partitioned table: turn global_key into a merge_key, and add the partition columns to a
 * primary_key that lacks them.
 */
extern void hm_complete_key_options(HmSettings *settings, Relation rel);

/* Create a btree on the columns that global_key has chosen, unless they lead one already. */
extern void hm_index_global_key(const HmRule *rule, List *columns);

/* A merge_key has just been given.  Raise an error unless the table, and its rows, suit it. */
extern void hm_check_new_merge_key(Oid relid);

/* Raise an error if a column of the key may be NULL. */
extern void hm_check_key_not_null(const HmRule *rule);

/* Call before a command that may give the table a key, and before a DROP. */
extern void hm_note_if_keyless(Relation rel);
extern void hm_note_dropped_indexes(HmDdl *ddl);

/*
 * At the end of a command: check the rows that have come under a global key, and warn of a table
 * that has lost its index.
 */
extern void hm_follow_merge_keys(HmDdl *ddl);

#endif
