/*
 * find_key.h
 *	  Finding a table's key in the catalogs: the primary key, or the index behind a merge_key.
 *
 * Lists of columns are of HmListedColumn.  The caller holds a lock on the table.
 */
#ifndef HM_RULE_FIND_KEY_H
#define HM_RULE_FIND_KEY_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

/* NIL if there is no primary key. */
extern List *hm_primary_key_columns(Relation rel);

typedef struct HmFoundKey
{
	Oid index;		/* invalid if there is none */
	List *columns;	/* in the index's order */
	bool is_unique; /* by a constraint on just those columns */
} HmFoundKey;

/* The best of the plain btrees that these columns lead, in any order */
extern HmFoundKey hm_find_merge_key(Relation rel, List *columns);

/* The table's columns by which it, or a table above it that has a rule, is partitioned */
extern List *hm_partition_columns(Relation rel);

/* The topmost table with a rule that this one is a partition of, or else itself */
extern Oid hm_root_of_rule(Oid relid);

#endif
