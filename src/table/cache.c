/*
 * cache.c
 *	  The cache of tables.
 *
 * An invalidation can arrive in the middle of any scan or write, so it only marks an entry.  The
 * table that the entry pointed to is freed with the transaction.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "compat.h"
#include "rule/constraint_read.h"
#include "storage/commits.h"
#include "table/cache.h"
#include "table/deferral.h"
#include "table/key_index.h"
#include "table/manifest.h"
#include "util/invalidation.h"

typedef struct CacheEntry
{
	Oid relid;
	bool valid;
	HmTable *table;
} CacheEntry;

static HTAB *cache = NULL;
static bool cache_has_invalid = false;

static void
invalidate(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS scan;
	CacheEntry *entry;

	if (OidIsValid(relid))
	{
		entry = hash_search(cache, &relid, HASH_FIND, NULL);
		if (entry != NULL)
		{
			entry->valid = false;
			cache_has_invalid = true;
		}
		return;
	}
	hash_seq_init(&scan, cache);
	while ((entry = hash_seq_search(&scan)) != NULL)
		entry->valid = false;
	cache_has_invalid = true;
}

void
hm_table_cache_init(void)
{
	HASHCTL options = {.keysize = sizeof(Oid), .entrysize = sizeof(CacheEntry)};

	cache = hash_create("hudimerge tables", 16, &options, HASH_ELEM | HASH_BLOBS);
	hm_on_relcache_invalidation(invalidate);
}

void
hm_table_invalidate(Relation rel)
{
	invalidate((Datum) 0, RelationGetRelid(rel));
	CacheInvalidateRelcache(rel);
}

/* Free the invalidated entries, which nothing can be using any more. */
void
hm_table_at_transaction_end(void)
{
	HASH_SEQ_STATUS scan;
	CacheEntry *entry;

	if (!cache_has_invalid)
		return;
	cache_has_invalid = false;
	hash_seq_init(&scan, cache);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		if (entry->valid && entry->table != NULL)
			continue;
		if (entry->table != NULL)
			MemoryContextDelete(entry->table->context);
		hash_search(cache, &entry->relid, HASH_REMOVE, NULL);
	}
}

static void
describe_key(HmTable *table)
{
	Relation index = index_open(table->key_index, AccessShareLock);
	int ncolumns = table->rule->nkeys;

	table->key = hm_key_create(table->rule->desc, ncolumns, index->rd_index->indkey.values, index);
	table->key_index_columns =
		buildint2vector(index->rd_index->indkey.values, index->rd_index->indnatts);
	table->key_equality = palloc(ncolumns * sizeof(RegProcedure));
	for (int i = 0; i < ncolumns; i++)
		table->key_equality[i] =
			get_opcode(hm_key_operator(&table->key->columns[i], BTEqualStrategyNumber));

	/* Holding it while we wait for the other indexes could deadlock with REINDEX TABLE. */
	index_close(index, AccessShareLock);
}

/* The key's index, or InvalidOid if the table must be treated as a plain heap. */
static Oid
usable_key_index(const HmRule *rule)
{
	Oid index = rule != NULL ? rule->key_index : InvalidOid;

#if PG_VERSION_NUM >= 180000
	/* A temporal key is refused, but only after its build has scanned the table. */
	if (OidIsValid(index) && get_rel_relam(index) != BTREE_AM_OID)
		return InvalidOid;
#endif
	return index;
}

/*
 * Read a table's rule, key and indexes from the catalogs.  The result is in a context under the
 * transaction's, so that an error leaks nothing; the caller moves it into the cache.
 */
static HmTable *
build_table(Relation rel)
{
	MemoryContext context =
		AllocSetContextCreate(TopTransactionContext, "hudimerge table", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmTable *table = palloc0(sizeof(HmTable));
	HmRule *rule = NULL;
	HmSavedUser saved;

	table->relid = RelationGetRelid(rel);
	table->context = context;

	/* pg_upgrade makes empty tables, and brings in their files and the shared ones afterwards. */
	if (!IsBinaryUpgrade && (OidIsValid(hm_primary_key_index(rel)) ||
							 (hm_has_rule_constraint(rel) && rel->rd_rel->relhasindex)))
		rule = hm_rule_of_table(rel);
	table->key_index = usable_key_index(rule);
	if (hm_table_has_key(table))
	{
		table->rule = rule;
		table->ancestors =
			rel->rd_rel->relispartition ? get_partition_ancestors(table->relid) : NIL;
		describe_key(table);
		table->dying_indexes = hm_dying_indexes(rel);
		table->store = hm_store_create(rel, table->key, table->rule);
		if (hm_key_can_change(table->key))
			table->key_changed_by = hm_commits_key_change(table->store);

		/* These evaluate the table's defaults and constraints, which must not run as the reader. */
		hm_become_owner(rel, &saved);
		table->merger = hm_merger_create(table->rule);
		hm_decide_deferral(table, rel);
		hm_stop_being_owner(&saved);
	}
	MemoryContextSwitchTo(caller);
	return table;
}

HmTable *
hm_table_get(Relation rel)
{
	bool found;
	CacheEntry *entry = hash_search(cache, &RelationGetRelid(rel), HASH_ENTER, &found);
	HmTable *table;

	if (found && entry->valid && entry->table != NULL)
		return entry->table;

	/* Running scans may still use the old table, so it is freed with the transaction. */
	if (found && entry->table != NULL)
	{
		hm_manifests_retire(entry->table);
		MemoryContextSetParent(entry->table->context, TopTransactionContext);
	}
	entry->table = NULL;
	entry->valid = true;	  /* unless an invalidation comes while it is being built */
	cache_has_invalid = true; /* so that the entry is removed if the build fails */

	table = build_table(rel);
	if (entry->table != NULL) /* something that the build ran has read the table */
		return entry->table;
	MemoryContextSetParent(table->context, CacheMemoryContext);
	entry->table = table;
	return table;
}

HmTable *
hm_table_peek(Oid relid)
{
	CacheEntry *entry = hash_search(cache, &relid, HASH_FIND, NULL);

	return entry != NULL ? entry->table : NULL;
}

void
hm_note_write(Oid relid, CommandId cid, bool directory)
{
	HmTable *table = hm_table_peek(relid);

	if (table != NULL)
		hm_manifests_note_write(table, cid, directory);
}
