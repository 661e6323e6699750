/*
 * digest_sorted.c
 *	  A digest for any conditions: the records' values in the index's order, each with its block.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/sortsupport.h"

#include "compat.h"
#include "index/digest_kind.h"

typedef struct Posting
{
	int32 block;
	uint32 nulls; /* a bit for each column */
	Datum values[FLEXIBLE_ARRAY_MEMBER];
} Posting;

StaticAssertDecl(INDEX_MAX_KEYS <= 32, "an index's columns must fit in Posting.nulls");

typedef struct Sorted
{
	MemoryContext context;
	int ncolumns;
	int16 length[INDEX_MAX_KEYS];
	bool by_value[INDEX_MAX_KEYS];
	int64 count;
	char *postings;
} Sorted;

typedef struct Order
{
	int ncolumns;
	SortSupportData columns[INDEX_MAX_KEYS];
} Order;

static Size
posting_size(int ncolumns)
{
	return offsetof(Posting, values) + ncolumns * sizeof(Datum);
}

static Posting *
posting_at(const Sorted *sorted, int64 i)
{
	return (Posting *) (sorted->postings + i * posting_size(sorted->ncolumns));
}

static bool
is_null(const Posting *posting, int column)
{
	return (posting->nulls >> column & 1) != 0;
}

static Size
size(Relation index, int64 nrecords)
{
	return nrecords * posting_size(IndexRelationGetNumberOfKeyAttributes(index));
}

static void *
begin(Relation index, TupleDesc table_desc, int64 nrecords)
{
	Sorted *sorted = palloc0(sizeof(Sorted));

	sorted->context = CurrentMemoryContext;
	sorted->ncolumns = IndexRelationGetNumberOfKeyAttributes(index);
	sorted->postings = palloc_extended(size(index, nrecords), MCXT_ALLOC_HUGE);
	for (int i = 0; i < sorted->ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(table_desc, index->rd_index->indkey.values[i] - 1);

		sorted->length[i] = column->attlen;
		sorted->by_value[i] = column->attbyval;
	}
	return sorted;
}

static void
add(void *digest, const Datum *values, const bool *isnull, int block)
{
	Sorted *sorted = digest;
	Posting *posting = posting_at(sorted, sorted->count++);
	MemoryContext caller = MemoryContextSwitchTo(sorted->context);

	posting->block = block;
	posting->nulls = 0;
	for (int i = 0; i < sorted->ncolumns; i++)
	{
		posting->nulls |= (uint32) isnull[i] << i;
		posting->values[i] =
			isnull[i] ? (Datum) 0 : datumCopy(values[i], sorted->by_value[i], sorted->length[i]);
	}
	MemoryContextSwitchTo(caller);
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
finish(void *digest, Relation index)
{
	Sorted *sorted = digest;
	Order order = {.ncolumns = sorted->ncolumns};

	for (int i = 0; i < order.ncolumns; i++)
	{
		SortSupport column = &order.columns[i];

		column->ssup_cxt = CurrentMemoryContext;
		column->ssup_collation = index->rd_indcollation[i];
		column->ssup_nulls_first = (index->rd_indoption[i] & INDOPTION_NULLS_FIRST) != 0;
		column->ssup_attno = (AttrNumber) (i + 1);
		hm_prepare_index_sort(index, (index->rd_indoption[i] & INDOPTION_DESC) != 0, column);
	}
	qsort_arg(sorted->postings, sorted->count, posting_size(sorted->ncolumns), compare_postings,
			  &order);
}

static int
locate_posting(const Sorted *sorted, int64 i, HmIndexKeys *conditions, bool *isnull)
{
	const Posting *posting = posting_at(sorted, i);

	for (int column = 0; column < sorted->ncolumns; column++)
		isnull[column] = is_null(posting, column);
	return hm_index_keys_locate(conditions, posting->values, isnull);
}

static Bitmapset *
search(void *digest, HmIndexKeys *conditions, Bitmapset *blocks)
{
	const Sorted *sorted = digest;
	bool isnull[INDEX_MAX_KEYS];
	int64 low = 0;
	int64 high = sorted->count;

	while (low < high)
	{
		int64 middle = low + (high - low) / 2;

		if (locate_posting(sorted, middle, conditions, isnull) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < sorted->count && locate_posting(sorted, low, conditions, isnull) == 0; low++)
	{
		const Posting *posting = posting_at(sorted, low);

		CHECK_FOR_INTERRUPTS();
		if (!bms_is_member(posting->block, blocks) &&
			hm_index_keys_match(conditions, posting->values, isnull))
			blocks = bms_add_member(blocks, posting->block);
	}
	return blocks;
}

const HmDigestKind hm_sorted_digest = {.searches_before = 2,
									   .size = size,
									   .begin = begin,
									   .add = add,
									   .finish = finish,
									   .search = search};
