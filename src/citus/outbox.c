/*
 * outbox.c
 *	  Grouping strings by shard.
 */
#include "postgres.h"

#include "access/attnum.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_func.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "citus/call.h"
#include "citus/outbox.h"
#include "util/distributed.h"

/* A batch is copied several times on its way, and must stay within what palloc() allows. */
#define MAX_BATCH_BYTES ((Size) 16 * 1024 * 1024)

typedef struct Batch
{
	int64 shard;
	char *value; /* one that leads there; NULL if there is only one shard */
	List *items;
} Batch;

struct HmOutbox
{
	Oid relid;
	const char *query;
	AttrNumber column;
	Oid type;
	FmgrInfo shard_of;

	MemoryContext context; /* of the rest; a flush resets it */
	HTAB *by_shard;
	List *batches;
	Size bytes;
};

/* The function takes "any", and finds the type in its call's expression. */
static void
find_shard_function(HmOutbox *outbox)
{
	Oid function = LookupFuncName(
		list_make2(makeString("pg_catalog"), makeString("get_shard_id_for_distribution_column")), 2,
		(Oid[]){REGCLASSOID, ANYOID}, false);
	List *arguments = list_make2(makeNullConst(REGCLASSOID, -1, InvalidOid),
								 makeNullConst(outbox->type, -1, InvalidOid));

	fmgr_info(function, &outbox->shard_of);
	fmgr_info_set_expr((Node *) makeFuncExpr(function, INT8OID, arguments, InvalidOid, InvalidOid,
											 COERCE_EXPLICIT_CALL),
					   &outbox->shard_of);
}

HmOutbox *
hm_outbox_create(Oid relid, const char *query)
{
	HmOutbox *outbox = palloc(sizeof(HmOutbox));

	*outbox = (HmOutbox){relid, query, hm_distribution_column(relid)};
	outbox->context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge outbox", ALLOCSET_DEFAULT_SIZES);
	if (outbox->column != InvalidAttrNumber)
	{
		outbox->type = get_atttype(relid, outbox->column);
		find_shard_function(outbox);
	}
	return outbox;
}

AttrNumber
hm_outbox_column(const HmOutbox *outbox)
{
	return outbox->column;
}

void
hm_outbox_add(HmOutbox *outbox, Datum value, const char *item)
{
	bool is_routed = outbox->column != InvalidAttrNumber;
	int64 shard = is_routed ? DatumGetInt64(FunctionCall2(&outbox->shard_of,
														  ObjectIdGetDatum(outbox->relid), value))
							: 0;
	MemoryContext caller = MemoryContextSwitchTo(outbox->context);
	Batch *batch;
	bool found;

	if (outbox->by_shard == NULL)
		outbox->by_shard = hash_create("hudimerge batches by shard", 64,
									   &(HASHCTL){.keysize = sizeof(int64),
												  .entrysize = sizeof(Batch),
												  .hcxt = outbox->context},
									   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	batch = hash_search(outbox->by_shard, &shard, HASH_ENTER, &found);
	if (!found)
	{
		*batch = (Batch){shard, is_routed ? hm_value_as_text(outbox->type, value) : NULL};
		outbox->batches = lappend(outbox->batches, batch);
	}
	batch->items = lappend(batch->items, pstrdup(item));
	MemoryContextSwitchTo(caller);

	outbox->bytes += GetMemoryChunkSpace(llast(batch->items));
	if (outbox->bytes > Min((Size) work_mem * 1024, MAX_BATCH_BYTES))
		hm_outbox_flush(outbox);
}

static int
compare_shards(const ListCell *a, const ListCell *b)
{
	int64 first = ((Batch *) lfirst(a))->shard;
	int64 second = ((Batch *) lfirst(b))->shard;

	return (first > second) - (first < second);
}

/* Shards are taken in the order in which Citus locks them. */
void
hm_outbox_flush(HmOutbox *outbox)
{
	MemoryContext caller = MemoryContextSwitchTo(outbox->context);
	ListCell *cell;

	list_sort(outbox->batches, compare_shards);
	foreach (cell, outbox->batches)
	{
		Batch *batch = lfirst(cell);
		char *items = hm_value_as_text(TEXTARRAYOID, hm_text_array(batch->items));

		hm_call_shards(
			&(HmShardCall){outbox->relid, true, batch->value, outbox->query, list_make1(items)},
			NULL, NULL);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(outbox->context);
	outbox->by_shard = NULL;
	outbox->batches = NIL;
	outbox->bytes = 0;
}
