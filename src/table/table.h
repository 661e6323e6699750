/*
 * table.h
 *	  What a backend knows about a hudimerge table.  cache.h looks it up.
 */
#ifndef HM_TABLE_H
#define HM_TABLE_H

#include "access/tableam.h"
#include "access/xact.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "merge/merge.h"
#include "storage/store.h"

/* What the planner last found */
typedef struct HmEstimates
{
	/* Counting many loose entries is too slow to do for every query, so the count is kept. */
	double pending;
	TimestampTz oldest;
	TimestampTz counted_at;

	double delta_runs;
	double delta_pages;
	double bottom_runs;
	double bottom_rows;
	double bottom_pages; /* of their blocks */
	double heap_rows;	 /* this and the next are set only for a sorted scan */
	double heap_pages;
} HmEstimates;

typedef struct HmTable
{
	Oid relid;
	MemoryContext context;

	/* A table without a key is a plain heap, and none of the other fields is set. */
	Oid key_index; /* to search by; see key_index.h before writing to it */
	int2vector *key_index_columns;
	List *dying_indexes; /* OIDs */
	HmRule *rule;
	HmKey *key;
	List *ancestors;			/* the OIDs of the tables that it is a partition of */
	RegProcedure *key_equality; /* by key column */
	HmStore *store;
	HmMerger *merger;
	struct HmFloor *floor; /* write/floor.c reads it on first use */

	/* See read/key_change.h */
	TransactionId key_changed_by;
	bool hashing_is_checked;

	/* Why records cannot wait in the delta; NULL if they can.  See deferral.h. */
	const char *merges_on_write_because;
	bool record_at_a_time;		   /* they cannot wait in a batch either */
	const char *heap_base_because; /* why it is not sorted, as its rule asks; or NULL */
	Oid identity_index;			   /* unique, and yet the table defers: see write/identity.h */
	AttrNumber identity_column;
	bool groups_take_blanks;		   /* no constraint covers a column that is in a group */
	bool groups_have_foreign_key;	   /* a foreign key covers such a column */
	bool references_keep_older_values; /* or one that a record can win without setting */
	bool deletes_change_references;	   /* a late one can bring back a left-out foreign key */
	bool references_can_lose; /* it defers, and a record's foreign key may not become the row's */
	List *index_checks;		  /* an IndexInfo for each index, for record_check.c */
	bool indexes_run_user_code;

	List *manifests;		/* see manifest.h */
	int64 slice_keys;		/* see compact.c */
	TimestampTz hurried_at; /* see hm_table_hurry() */
	bool mostly_adds;		/* the last sweep found few of its keys in the base */
	bool merged_last;		/* see backlog.c */
	int times_put_off;		/* see holdup.c */

	HmEstimates estimates;
} HmTable;

/* The access method.  It is filled in when the library is loaded. */
extern TableAmRoutine hm_routine;

/* Called, if set, when a table that compacts by itself may have work for its compactor. */
extern void (*hm_compactor_wanted_hook)(Oid relid, bool due);

static inline bool
hm_is_table(Relation rel)
{
	return rel->rd_tableam == &hm_routine;
}

/* The same, or a partitioned table with a rule */
extern bool hm_is_table_or_parent(Relation rel);

static inline bool
hm_table_has_key(const HmTable *table)
{
	return OidIsValid(table->key_index);
}

static inline bool
hm_table_defers(const HmTable *table)
{
	return hm_table_has_key(table) && table->rule->table_type == HM_MERGE_ON_READ &&
		   table->merges_on_write_because == NULL;
}

/* Does compaction end in the bottom runs?  If not, it empties any that the table still has. */
static inline bool
hm_table_is_sorted(const HmTable *table)
{
	return hm_table_has_key(table) && table->rule->base_layout == HM_LAYOUT_SORTED &&
		   table->heap_base_because == NULL;
}

/*
 * Do this transaction's records wait in the delta?  Under SERIALIZABLE the second of two writers of
 * a key must fail, which takes the key's lock.
 */
static inline bool
hm_transaction_defers(const HmTable *table)
{
	return hm_table_defers(table) && !IsolationIsSerializable();
}

static inline bool
hm_table_keeps_history(const HmTable *table)
{
	return hm_table_has_key(table) && table->rule->history_retention != NULL;
}

/* The table has something pending: see that a worker will look at it in time. */
static inline void
hm_table_wants_compactor(const HmTable *table)
{
	if (table->rule->auto_compact && hm_compactor_wanted_hook != NULL)
		hm_compactor_wanted_hook(table->relid, false);
}

/*
 * The table has work due: wake or start a worker now, and again when this transaction has
 * committed.  Cheap enough for every commit.  The caller holds no LWLock.
 */
static inline void
hm_table_wake_compactor(const HmTable *table)
{
	if (table->rule->auto_compact && hm_compactor_wanted_hook != NULL)
		hm_compactor_wanted_hook(table->relid, true);
}

/*
 * Note that a long step of compaction in this backend may keep someone waiting.  compact.c then
 * takes short steps for a while.
 */
static inline void
hm_table_hurry(HmTable *table)
{
	table->hurried_at = GetCurrentTimestamp();
}

static inline bool
hm_table_may_have_marks(const HmTable *table)
{
	return table->rule->mode == HM_EVENT_TIME || hm_merger_keeps_versions(table->merger);
}

/* Do two rows hold the very same values, however they are stored?  NULL stands for no row. */
static inline bool
hm_rows_are_same(const HmTable *table, HeapTuple a, HeapTuple b)
{
	return a == b || (a != NULL && b != NULL && hm_rows_are_identical(table->merger, a, b));
}

/*
 * Work that no statement asked for runs index expressions as the table's owner, under the
 * restrictions that VACUUM uses, and with a search_path that the session's user has no say in.
 * After an error, the abort restores the user and the path.
 */
#define HM_OWNERS_SEARCH_PATH "pg_catalog, pg_temp"

typedef struct HmSavedUser
{
	Oid user;
	int security_context;
	int guc_level;
} HmSavedUser;

extern void hm_become_owner(Relation rel, HmSavedUser *saved);
extern void hm_stop_being_owner(const HmSavedUser *saved);

#endif
