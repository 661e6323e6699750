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
#include "utils/datum.h"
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
	Datum value; /* one that leads there, unless there is only one shard */
	List *items;
} Batch;

struct HmOutbox
{
	Oid relid;
	const char *query;
	AttrNumber column;
	Oid type;
	int16 length;
	bool is_by_value;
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
		get_typlenbyval(outbox->type, &outbox->length, &outbox->is_by_value);
		find_shard_function(outbox);
	}
	return outbox;
}

AttrNumber
hm_outbox_column(const HmOutbox *outbox)
{
	return outbox->column;
}

static int64
shard_of(HmOutbox *outbox, Datum value)
{
	return DatumGetInt64(FunctionCall2(&outbox->shard_of, ObjectIdGetDatum(outbox->relid), value));
}

void
hm_outbox_add(HmOutbox *outbox, Datum value, const char *item)
{
	bool is_routed = outbox->column != InvalidAttrNumber;
	int64 shard = is_routed ? shard_of(outbox, value) : 0;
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
		*batch = (Batch){shard, is_routed ? datumCopy(value, outbox->is_by_value, outbox->length)
										  : (Datum) 0};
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

/*
 * If the shard has been split since the batch was begun, Citus sends all of it to the part that has
 * the batch's value.  The call's lock holds off later splits, so look once it has been made.
 */
static void
send_batch(HmOutbox *outbox, const Batch *batch)
{
	bool is_routed = outbox->column != InvalidAttrNumber;
	char *value = is_routed ? hm_value_as_text(outbox->type, batch->value) : NULL;
	char *items = hm_value_as_text(TEXTARRAYOID, hm_text_array(batch->items));

	hm_call_shards(&(HmShardCall){outbox->relid, true, value, outbox->query, list_make1(items)},
				   NULL, NULL);
	if (is_routed && shard_of(outbox, batch->value) != batch->shard)
		ereport(
			ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg(
				"could not serialize access due to a concurrent split of a shard of table \"%s\"",
				get_rel_name(outbox->relid)),
			errhint("The transaction might succeed if retried."));
}

/* Shards are taken in the order in which Citus locks them. */
void
hm_outbox_flush(HmOutbox *outbox)
{
	MemoryContext caller = MemoryContextSwitchTo(outbox->context);
	ListCell *cell;

	list_sort(outbox->batches, compare_shards);
	foreach (cell, outbox->batches)
		send_batch(outbox, lfirst(cell));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(outbox->context);
	outbox->by_shard = NULL;
	outbox->batches = NIL;
	outbox->bytes = 0;
}
