/*
 * bulk_index.c
 *	  Handing index entries to loaders, or else to the executor.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "catalog/pg_am.h"

#include "compact/bulk_index.h"
#include "storage/index_loader.h"
#include "table/key_index.h"

typedef struct LoadedIndex
{
	Relation index;
	IndexInfo *info;
	ExprState *predicate;
	HmIndexLoader *loader;
} LoadedIndex;

struct HmBulkIndex
{
	EState *estate;
	ResultRelInfo *result;
	TupleTableSlot *slot;

	LoadedIndex *keys; /* the primary key and its copies, which all take the same entries */
	int nkeys;
	LoadedIndex *sorted;
	int nsorted;
	bool has_others; /* which the executor maintains */
};

static LoadedIndex *
choose_place(HmBulkIndex *bulk, const HmTable *table, Relation index)
{
	if (hm_index_is_key(table, index))
		return &bulk->keys[bulk->nkeys++];
	if (index->rd_rel->relam == BTREE_AM_OID && !index->rd_index->indisunique &&
		!index->rd_index->indisexclusion)
		return &bulk->sorted[bulk->nsorted++];
	return NULL;
}

/*
 * Take the key's indexes and the non-unique btrees away from the executor, to fill them in order.
 */
static void
take_over_btrees(HmBulkIndex *bulk, const HmTable *table)
{
	ResultRelInfo *result = bulk->result;

	bulk->keys = palloc0(result->ri_NumIndices * sizeof(LoadedIndex));
	bulk->sorted = palloc0(result->ri_NumIndices * sizeof(LoadedIndex));
	for (int i = 0; i < result->ri_NumIndices; i++)
	{
		IndexInfo *info = result->ri_IndexRelationInfo[i];
		LoadedIndex *loaded;

		if (!info->ii_ReadyForInserts)
			continue;
		loaded = choose_place(bulk, table, result->ri_IndexRelationDescs[i]);
		bulk->has_others |= loaded == NULL;
		if (loaded == NULL)
			continue;
		*loaded = (LoadedIndex){result->ri_IndexRelationDescs[i], info,
								ExecPrepareQual(info->ii_Predicate, bulk->estate)};
		info->ii_ReadyForInserts = false;
	}
}

HmBulkIndex *
hm_bulk_index_begin(Relation rel, const HmTable *table, int kilobytes)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	HmBulkIndex *bulk = palloc0(sizeof(HmBulkIndex));

	bulk->estate = estate;
	bulk->result = makeNode(ResultRelInfo);
	InitResultRelInfo(bulk->result, rel, 0, NULL, 0);
	bulk->slot = ExecInitExtraTupleSlot(estate, RelationGetDescr(rel), &TTSOpsHeapTuple);
	GetPerTupleExprContext(estate)->ecxt_scantuple = bulk->slot;
	ExecOpenIndices(bulk->result, false);
	take_over_btrees(bulk, table);
	if (bulk->nkeys == 0 && !table->rule->key_is_global)
		elog(ERROR, "primary key of \"%s\" has gone", RelationGetRelationName(rel));

	for (int i = 0; i < bulk->nkeys; i++)
		bulk->keys[i].loader = hm_index_loader_create(rel, bulk->keys[i].index, 0);
	for (int i = 0; i < bulk->nsorted; i++)
		bulk->sorted[i].loader =
			hm_index_loader_create(rel, bulk->sorted[i].index, kilobytes / bulk->nsorted);
	MemoryContextSwitchTo(caller);
	return bulk;
}

bool
hm_bulk_index_sorts(const HmBulkIndex *bulk)
{
	return bulk->nsorted > 0;
}

IndexTuple
hm_bulk_index_add(HmBulkIndex *bulk, HeapTuple row, const HmNewVersion *version)
{
	TupleTableSlot *slot = bulk->slot;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	IndexTuple key_entry;

	if (version->indexes == TU_None)
		return NULL;
	ResetPerTupleExprContext(bulk->estate);
	ExecStoreHeapTuple(row, slot, false);
	slot->tts_tableOid = RelationGetRelid(bulk->result->ri_RelationDesc);
	slot->tts_tid = version->tid;
	if (bulk->has_others)
		hm_insert_index_tuples(bulk->result, slot, bulk->estate, version->indexes);
	if (version->indexes != TU_All)
		return NULL;

	for (int i = 0; i < bulk->nsorted; i++)
	{
		LoadedIndex *loaded = &bulk->sorted[i];

		if (!ExecQual(loaded->predicate, GetPerTupleExprContext(bulk->estate)))
			continue;
		FormIndexDatum(loaded->info, slot, bulk->estate, values, isnull);
		hm_index_loader_add(loaded->loader, values, isnull, &slot->tts_tid);
	}

	FormIndexDatum(bulk->keys[0].info, slot, bulk->estate, values, isnull);
	key_entry = index_form_tuple(RelationGetDescr(bulk->keys[0].index), values, isnull);
	key_entry->t_tid = version->tid;
	return key_entry;
}

void
hm_bulk_index_add_key(HmBulkIndex *bulk, IndexTuple entry)
{
	for (int i = 0; i < bulk->nkeys; i++)
		hm_index_loader_add_next(bulk->keys[i].loader, entry);
}

void
hm_bulk_index_flush_keys(HmBulkIndex *bulk)
{
	for (int i = 0; i < bulk->nkeys; i++)
		hm_index_loader_flush(bulk->keys[i].loader);
}

void
hm_bulk_index_end(HmBulkIndex *bulk)
{
	hm_bulk_index_flush_keys(bulk);

	for (int i = 0; i < bulk->nsorted; i++)
		hm_index_loader_flush(bulk->sorted[i].loader);
	ExecCloseIndices(bulk->result);
	ExecResetTupleTable(bulk->estate->es_tupleTable, false);
	FreeExecutorState(bulk->estate);
}
