/*
 * part_sort.c
 *	  Sorting by a guess, and checking it.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "index/keys.h"
#include "index/part_sort.h"
#include "storage/columns.h"
#include "util/prefetch.h"

#define ARENA_BLOCK_BYTES ((Size) 64 * 1024)
#define PREFETCH_DISTANCE 8

typedef struct Sortable
{
	uint64 guess[2];
	IndexTuple tuple;
} Sortable;

struct HmPartSort
{
	Relation rel;
	Relation index;
	int memory_kb;
	bool guesses; /* until a guess has proved wrong */
	MemoryContext context;

	/* Of the part in hand */
	Tuplesortstate *fallback;
	bool is_sorted;
	Sortable *items;
	int64 count;
	int64 capacity;
	int64 position;
	Size bytes;
	char *arena; /* what is left of its last block */
	Size arena_left;
};

static int
compare_tuples(Relation index, IndexTuple a, IndexTuple b)
{
	Datum values[2][INDEX_MAX_KEYS];
	bool isnull[2][INDEX_MAX_KEYS];
	Size after_tid = offsetof(IndexTupleData, t_info);

	if (a->t_info == b->t_info &&
		memcmp(&a->t_info, &b->t_info, IndexTupleSize(a) - after_tid) == 0)
		return 0;
	index_deform_tuple(a, RelationGetDescr(index), values[0], isnull[0]);
	index_deform_tuple(b, RelationGetDescr(index), values[1], isnull[1]);
	return hm_compare_in_index(index, values[0], isnull[0], values[1], isnull[1]);
}

static pg_noinline int
break_tie(const Sortable *a, const Sortable *b, Relation index)
{
	int order = compare_tuples(index, a->tuple, b->tuple);

	return order != 0 ? order : ItemPointerCompare(&a->tuple->t_tid, &b->tuple->t_tid);
}

static inline int
compare_items(const Sortable *a, const Sortable *b, Relation index)
{
	if (a->guess[0] != b->guess[0])
		return a->guess[0] < b->guess[0] ? -1 : 1;
	if (a->guess[1] != b->guess[1])
		return a->guess[1] < b->guess[1] ? -1 : 1;
	return break_tie(a, b, index);
}

#define ST_SORT sort_items
#define ST_ELEMENT_TYPE Sortable
#define ST_COMPARE(a, b, index) compare_items(a, b, index)
#define ST_COMPARE_ARG_TYPE RelationData
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

HmPartSort *
hm_part_sort_create(Relation rel, Relation index, int memory_kb)
{
	Form_pg_attribute first = TupleDescAttr(RelationGetDescr(index), 0);
	HmPartSort *sort = palloc(sizeof(HmPartSort));

	*sort = (HmPartSort){rel, index, memory_kb,
						 .guesses = first->attbyval || first->atttypid == UUIDOID ||
									first->atttypid == TEXTOID || first->atttypid == VARCHAROID,
						 .context = AllocSetContextCreate(CurrentMemoryContext, "hudimerge part",
														  ALLOCSET_DEFAULT_SIZES)};
	return sort;
}

static void
guess(Relation index, Datum value, bool isnull, Sortable *item)
{
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(index), 0);
	char *bytes = DatumGetPointer(value);
	bool invert = index->rd_indoption[0] & (isnull ? INDOPTION_NULLS_FIRST : INDOPTION_DESC);

	item->guess[0] = item->guess[1] = isnull ? PG_UINT64_MAX : 0;
	if (!isnull && column->attbyval)
		item->guess[0] = (uint64) hm_integer_of_datum(value, column->attlen) ^ UINT64CONST(1) << 63;
	else if (!isnull && column->attlen > 0)
		memcpy(item->guess, bytes, Min(column->attlen, sizeof(item->guess)));
	else if (!isnull)
	{
		struct varlena *plain = pg_detoast_datum_packed((struct varlena *) bytes);

		memcpy(item->guess, VARDATA_ANY(plain), Min(VARSIZE_ANY_EXHDR(plain), sizeof(item->guess)));
		if ((char *) plain != bytes)
			pfree(plain);
	}
	for (int i = 0; i < lengthof(item->guess); i++)
		item->guess[i] = (column->attbyval ? item->guess[i] : pg_ntoh64(item->guess[i])) ^
						 (invert ? PG_UINT64_MAX : 0);
}

/* The allocator's own overhead would be as much again as most tuples. */
static IndexTuple
keep_tuple(HmPartSort *sort, IndexTuple tuple)
{
	Size size = IndexTupleSize(tuple);

	if (size > sort->arena_left)
	{
		sort->arena = MemoryContextAlloc(sort->context, ARENA_BLOCK_BYTES);
		sort->arena_left = ARENA_BLOCK_BYTES;
	}
	sort->arena += size;
	sort->arena_left -= size;
	sort->bytes += size + sizeof(Sortable);
	return memcpy(sort->arena - size, tuple, size);
}

/* Hand the items over.  Their memory is kept until the reset, so the tuplesort gets less. */
static void
fall_back(HmPartSort *sort)
{
	MemoryContext caller = MemoryContextSwitchTo(sort->context);

	sort->fallback = tuplesort_begin_index_btree(
		sort->rel, sort->index, false, false,
		Max(sort->memory_kb - (int) (sort->bytes / 1024), sort->memory_kb / 4), NULL,
		TUPLESORT_NONE);
	MemoryContextSwitchTo(caller);
	for (int64 i = 0; i < sort->count; i++)
	{
		IndexTuple tuple = sort->items[i].tuple;
		Datum values[INDEX_MAX_KEYS];
		bool isnull[INDEX_MAX_KEYS];

		index_deform_tuple(tuple, RelationGetDescr(sort->index), values, isnull);
		tuplesort_putindextuplevalues(sort->fallback, sort->index, &tuple->t_tid, values, isnull);
	}
}

void
hm_part_sort_put(HmPartSort *sort, Datum *values, bool *isnull, ItemPointer place)
{
	IndexTuple tuple;
	Sortable *item;

	if (sort->fallback == NULL &&
		(!sort->guesses || sort->bytes > Min((Size) sort->memory_kb * 1024, MaxAllocSize / 2)))
		fall_back(sort);
	if (sort->fallback != NULL)
	{
		tuplesort_putindextuplevalues(sort->fallback, sort->index, place, values, isnull);
		return;
	}
	if (sort->capacity == 0)
		sort->items = MemoryContextAlloc(sort->context, (sort->capacity = 1024) * sizeof(Sortable));
	else if (sort->count == sort->capacity)
		sort->items =
			repalloc(sort->items, (sort->capacity += sort->capacity / 4) * sizeof(Sortable));

	tuple = index_form_tuple(RelationGetDescr(sort->index), values, isnull);
	tuple->t_tid = *place;
	item = &sort->items[sort->count++];
	item->tuple = keep_tuple(sort, tuple);
	guess(sort->index, values[0], isnull[0], item);
	pfree(tuple);
}

static bool
is_in_order(const HmPartSort *sort)
{
	for (int64 i = 1; i < sort->count; i++)
	{
		if (i + PREFETCH_DISTANCE < sort->count)
			hm_prefetch(sort->items[i + PREFETCH_DISTANCE].tuple);
		if (compare_tuples(sort->index, sort->items[i - 1].tuple, sort->items[i].tuple) > 0)
			return false;
	}
	return true;
}

IndexTuple
hm_part_sort_next(HmPartSort *sort)
{
	if (!sort->is_sorted && sort->fallback == NULL)
	{
		sort_items(sort->items, sort->count, sort->index);
		if (!is_in_order(sort))
		{
			sort->guesses = false;
			fall_back(sort);
		}
	}
	if (!sort->is_sorted && sort->fallback != NULL)
		tuplesort_performsort(sort->fallback);
	sort->is_sorted = true;
	if (sort->fallback != NULL)
		return tuplesort_getindextuple(sort->fallback, true);
	if (sort->position + PREFETCH_DISTANCE < sort->count)
		hm_prefetch(sort->items[sort->position + PREFETCH_DISTANCE].tuple);
	return sort->position < sort->count ? sort->items[sort->position++].tuple : NULL;
}

void
hm_part_sort_reset(HmPartSort *sort)
{
	if (sort->fallback != NULL)
		tuplesort_end(sort->fallback);
	MemoryContextReset(sort->context);
	*sort = (HmPartSort){sort->rel, sort->index, sort->memory_kb, sort->guesses, sort->context};
}
