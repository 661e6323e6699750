/*
 * store.h
 *	  Which rows of the side tables are a table's, and how its tuples are laid out.
 */
#ifndef HM_STORE_H
#define HM_STORE_H

#include "utils/snapshot.h"

#include "merge/key.h"
#include "rule/rule.h"

/* What added_columns.c has read */
typedef struct HmAddedColumns
{
	bool is_read;
	HeapTuple values; /* NULL if none were saved */
	int64 saved_by;	  /* a full transaction id */
} HmAddedColumns;

typedef struct HmStore
{
	/*
	 * The table's OID and its generation.  TRUNCATE and rewrites empty the base for older
	 * snapshots, and start a generation so that those see no pending records either.
	 */
	int64 id;
	Oid relid;
	bool logged;
	Oid file;		   /* the number of the table's file */
	int64 *last_epoch; /* the epoch that this backend last wrote in; a hint for epoch.c */

	HmKey *key;
	uint32 key_stamp;	   /* which columns the key has, and how they are hashed */
	uint32 rule_stamp;	   /* that, and how records are ordered and combined */
	uint32 ordering_stamp; /* the ordering columns alone, which give marks their meaning */
	const HmRule *rule;

	/* Also accept payloads whose stamps differ only in how the key was hashed. */
	bool any_hashing;

	uint32 *column_stamps; /* [n]: the lengths and alignments of the first n columns */
	HmAddedColumns *added_columns;
} HmStore;

/* The table's OID in the high half, and its generation in the low.  The caller has it locked. */
extern int64 hm_store_id(Oid relid);

/* Does the snapshot see the TRUNCATE or rewrite that started this generation? */
extern bool hm_store_is_current(const HmStore *store, Snapshot snapshot);

/* Advance or delete the table's generation counter.  The caller holds AccessExclusiveLock. */
extern void hm_store_next_generation(Oid relid);
extern void hm_store_forget_generation(Oid relid);

/*
 * Would 'stamp', the store's key_stamp or rule_stamp, equal 'found' if some of the key's types
 * gained or lost a hash function?
 */
extern bool hm_stamp_is_hashed_otherwise(const HmStore *store, uint32 stamp, uint32 found);

/*
 * Build a store in the current memory context.  It points to 'key' and 'rule', which must outlive
 * it.  If 'rule' is NULL, it is good for marks only.
 */
extern HmStore *hm_store_create(Relation rel, HmKey *key, const HmRule *rule);

#endif
