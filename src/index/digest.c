/*
 * digest.c
 *	  Making and searching digests.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"

#include "compat.h"
#include "index/digest.h"
#include "util/allowance.h"

/* Making one costs as much as several searches without it. */
#define SEARCHES_BEFORE_DIGEST 2
#define MAX_BLOCK_BYTES ((Size) 64 * 1024)

typedef struct Posting
{
	int32 block;
	uint32 nulls; /* a bit for each column */
	Datum values[FLEXIBLE_ARRAY_MEMBER];
} Posting;

StaticAssertDecl(INDEX_MAX_KEYS <= 32, "an index's columns must fit in Posting.nulls");

/* It goes with its run, which a change to the table's definition has read afresh. */
typedef struct Digest
{
	Oid index;
	int ncolumns;
	int searches;
	Size bytes; /* that it takes, as far as is known */
	HmKept *kept;

	MemoryContext context; /* of the rest; NULL while there is none */
	int64 count;
	char *postings;
	Bitmapset *always; /* the blocks with an entry that matches anything */
} Digest;

typedef struct Making
{
	Digest *digest;
	const HmTable *table;
	Relation index;
	MemoryContext context;
	int block;
} Making;

typedef struct Order
{
	int ncolumns;
	SortSupportData columns[INDEX_MAX_KEYS];
} Order;

void
hm_index_values(const HmTable *table, Relation index, HeapTuple tuple, Datum *values, bool *isnull)
{
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
		values[i] =
			heap_getattr(tuple, index->rd_index->indkey.values[i], table->rule->desc, &isnull[i]);
}

static Size
posting_size(const Digest *digest)
{
	return offsetof(Posting, values) + digest->ncolumns * sizeof(Datum);
}

static Posting *
posting_at(const Digest *digest, int64 i)
{
	return (Posting *) (digest->postings + i * posting_size(digest));
}

static bool
is_null(const Posting *posting, int column)
{
	return (posting->nulls >> column & 1) != 0;
}

static void
drop(void *arg)
{
	Digest *digest = arg;

	MemoryContextDelete(digest->context);
	digest->context = NULL;
	digest->searches = 0;
}

static Digest *
digest_of(HmRun *run, Relation index)
{
	MemoryContext caller;
	Digest *digest;
	ListCell *cell;

	foreach (cell, run->digests)
		if (((Digest *) lfirst(cell))->index == RelationGetRelid(index))
			return lfirst(cell);

	caller = MemoryContextSwitchTo(run->context);
	digest = palloc0(sizeof(Digest));
	digest->index = RelationGetRelid(index);
	digest->ncolumns = IndexRelationGetNumberOfKeyAttributes(index);
	digest->bytes = run->nentries * posting_size(digest);
	digest->kept = hm_kept_create(run->context, drop, digest);
	run->digests = lappend(run->digests, digest);
	MemoryContextSwitchTo(caller);
	return digest;
}

static bool
add_entry(HmEntry *entry, void *arg)
{
	Making *making = arg;
	Digest *digest = making->digest;
	MemoryContext caller = MemoryContextSwitchTo(making->context);

	if (hm_entry_matches_anything(making->table, entry))
		digest->always = bms_add_member(digest->always, making->block);
	else if (hm_entry_has_values(entry))
	{
		Posting *posting = posting_at(digest, digest->count++);
		bool isnull[INDEX_MAX_KEYS] = {0};

		posting->block = making->block;
		posting->nulls = 0;
		hm_index_values(making->table, making->index, &entry->tuple, posting->values, isnull);
		for (int i = 0; i < digest->ncolumns; i++)
		{
			Form_pg_attribute column = TupleDescAttr(making->table->rule->desc,
													 making->index->rd_index->indkey.values[i] - 1);

			if (isnull[i])
				posting->nulls |= 1U << i;
			else
				posting->values[i] =
					datumCopy(posting->values[i], column->attbyval, column->attlen);
		}
	}
	MemoryContextSwitchTo(caller);
	return true;
}

static int
compare_postings(const void *a, const void *b, void *arg)
{
	Order *order = arg;
	const Posting *left = a;
	const Posting *right = b;
	int result = 0;

	CHECK_FOR_INTERRUPTS();
	for (int i = 0; result == 0 && i < order->ncolumns; i++)
		result = ApplySortComparator(left->values[i], is_null(left, i), right->values[i],
									 is_null(right, i), &order->columns[i]);
	return result;
}

static void
sort_postings(Digest *digest, Relation index)
{
	Order order = {.ncolumns = digest->ncolumns};

	for (int i = 0; i < order.ncolumns; i++)
	{
		SortSupport column = &order.columns[i];

		column->ssup_cxt = CurrentMemoryContext;
		column->ssup_collation = index->rd_indcollation[i];
		column->ssup_nulls_first = (index->rd_indoption[i] & INDOPTION_NULLS_FIRST) != 0;
		column->ssup_attno = (AttrNumber) (i + 1);
		hm_prepare_index_sort(index, (index->rd_indoption[i] & INDOPTION_DESC) != 0, column);
	}
	qsort_arg(digest->postings, digest->count, posting_size(digest), compare_postings, &order);
}

/* Gives up, with a better guess at the size, when there is no more room. */
static void
make_digest(Digest *digest, HmReader *reader, HmRun *run, Relation index)
{
	Making making = {digest, reader->table, index};
	Size array_size = run->nentries * posting_size(digest);

	making.context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge digest", ALLOCSET_SMALL_MINSIZE,
							  ALLOCSET_SMALL_INITSIZE, MAX_BLOCK_BYTES);
	digest->postings = MemoryContextAllocHuge(making.context, array_size);
	digest->count = 0;
	digest->always = NULL;
	for (; making.block < run->nblocks; making.block++)
	{
		Size bytes;

		hm_reader_visit_block(reader, run, making.block, false, add_entry, &making);
		bytes = MemoryContextMemAllocated(making.context, false);
		digest->bytes = array_size + (bytes - array_size) * run->nblocks / (making.block + 1);
		if (!hm_kept_make_room(bytes))
		{
			MemoryContextDelete(making.context);
			return;
		}
	}
	sort_postings(digest, index);
	MemoryContextSetParent(making.context, run->context);
	digest->context = making.context;
	hm_kept_add(digest->kept, digest->bytes);
}

static int
locate_posting(const Digest *digest, int64 i, HmIndexKeys *conditions, bool *isnull)
{
	const Posting *posting = posting_at(digest, i);

	for (int column = 0; column < digest->ncolumns; column++)
		isnull[column] = is_null(posting, column);
	return hm_index_keys_locate(conditions, posting->values, isnull);
}

static Bitmapset *
search(const Digest *digest, HmIndexKeys *conditions)
{
	Bitmapset *blocks = bms_copy(digest->always);
	bool isnull[INDEX_MAX_KEYS];
	int64 low = 0;
	int64 high = digest->count;

	while (low < high)
	{
		int64 middle = low + (high - low) / 2;

		if (locate_posting(digest, middle, conditions, isnull) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < digest->count && locate_posting(digest, low, conditions, isnull) == 0; low++)
	{
		const Posting *posting = posting_at(digest, low);

		CHECK_FOR_INTERRUPTS();
		if (!bms_is_member(posting->block, blocks) &&
			hm_index_keys_match(conditions, posting->values, isnull))
			blocks = bms_add_member(blocks, posting->block);
	}
	return blocks;
}

Bitmapset *
hm_digest_blocks(HmReader *reader, HmRun *run, Relation index, HmIndexKeys *conditions)
{
	Digest *digest = digest_of(run, index);

	if (digest->searches < SEARCHES_BEFORE_DIGEST)
		digest->searches++;
	else if (digest->context == NULL && hm_kept_make_room(digest->bytes))
		make_digest(digest, reader, run, index);
	if (digest->context == NULL)
		return bms_add_range(NULL, 0, run->nblocks - 1);
	hm_kept_use(digest->kept);
	return search(digest, conditions);
}
