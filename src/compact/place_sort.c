/*
 * place_sort.c
 *	  Dealing pieces to a tape for each stretch of the base, and sorting a tape at a time.
 *
 * Places are spread evenly and their range is known, so this needs none of a tuplesort's merging.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "miscadmin.h"
#include "utils/logtape.h"
#include "utils/memutils.h"

#include "compact/place_sort.h"
#include "util/prefetch.h"

#define MIN_MEMORY ((Size) 64 * 1024)
#define PREFETCH_DISTANCE 4

typedef struct Header
{
	int64 place;
	Size size;
} Header;

typedef struct Piece
{
	Header header;
	void *data;
} Piece;

#define ST_SORT sort_pieces
#define ST_ELEMENT_TYPE Piece
#define ST_COMPARE(a, b)                                                                           \
	(((a)->header.place > (b)->header.place) - ((a)->header.place < (b)->header.place))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

struct HmPlaceSort
{
	MemoryContext context;
	Size memory;
	BlockNumber nblocks;

	LogicalTapeSet *file;
	LogicalTape **tapes;
	int ntapes;
	LogicalTape *writing;
	int reading; /* -1 until the first piece is asked for */

	MemoryContext loaded; /* the pieces' data */
	Piece *pieces;
	int64 count;
	int64 capacity;
	int64 next;
};

HmPlaceSort *
hm_place_sort_begin(BlockNumber nblocks, double expected_bytes, Size memory)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge places", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmPlaceSort *sort = palloc(sizeof(HmPlaceSort));
	Size buffers;
	int ntapes;

	/* A tape has a page of buffer, and those get up to half of the memory. */
	memory = Max(memory, MIN_MEMORY);
	buffers = Min(memory, MaxAllocSize) / 2 / BLCKSZ;
	ntapes = 1 + (int) Min(2 * expected_bytes / (double) memory, (double) buffers);
	*sort = (HmPlaceSort){.context = context,
						  .memory = memory - ntapes * (Size) BLCKSZ,
						  .nblocks = Max(nblocks, 1),
						  .ntapes = ntapes,
						  .reading = -1,
						  .capacity = 1024};
	sort->file = LogicalTapeSetCreate(true, NULL, -1);
	sort->tapes = palloc(ntapes * sizeof(LogicalTape *));
	for (int i = 0; i < ntapes; i++)
		sort->tapes[i] = LogicalTapeCreate(sort->file);
	sort->loaded = GenerationContextCreate(context, "hudimerge pieces", 0, 8 * 1024, 256 * 1024);
	sort->pieces = palloc(sort->capacity * sizeof(Piece));
	MemoryContextSwitchTo(caller);
	return sort;
}

/* A tape allocates its buffer at its first use. */
void
hm_place_sort_write(HmPlaceSort *sort, void *part, Size size)
{
	MemoryContext caller = MemoryContextSwitchTo(sort->context);

	LogicalTapeWrite(sort->writing, part, size);
	MemoryContextSwitchTo(caller);
}

void
hm_place_sort_put(HmPlaceSort *sort, int64 place, Size size)
{
	ItemPointerData tid;
	uint64 block;

	itemptr_decode(&tid, place);
	block = Min(ItemPointerGetBlockNumber(&tid), sort->nblocks - 1); /* the base may have grown */
	sort->writing = sort->tapes[block * sort->ntapes / sort->nblocks];
	hm_place_sort_write(sort, &(Header){place, size}, sizeof(Header));
}

/* Returns false at the end of the tape. */
static bool
read_piece(HmPlaceSort *sort, LogicalTape *tape)
{
	Piece piece;
	Size found = LogicalTapeRead(tape, &piece.header, sizeof(Header));

	if (found == 0)
		return false;
	piece.data =
		found == sizeof(Header) ? MemoryContextAlloc(sort->loaded, piece.header.size) : NULL;
	if (piece.data == NULL ||
		LogicalTapeRead(tape, piece.data, piece.header.size) != piece.header.size)
		elog(ERROR, "unexpected end of tape");
	if (sort->count == sort->capacity)
		sort->pieces = repalloc_huge(sort->pieces, sizeof(Piece) * (sort->capacity *= 2));
	sort->pieces[sort->count++] = piece;
	return true;
}

static void
move_to_next_tape(HmPlaceSort *sort)
{
	if (sort->reading >= 0)
		LogicalTapeClose(sort->tapes[sort->reading]);
	if (++sort->reading < sort->ntapes)
		LogicalTapeRewindForRead(sort->tapes[sort->reading], BLCKSZ);
}

/* As much of one tape as fits, and at least one piece if any is left. */
static void
load_pieces(HmPlaceSort *sort)
{
	MemoryContext caller = MemoryContextSwitchTo(sort->context);

	MemoryContextReset(sort->loaded);
	sort->count = sort->next = 0;
	if (sort->reading < 0)
		move_to_next_tape(sort);
	while (sort->reading < sort->ntapes)
	{
		bool more = read_piece(sort, sort->tapes[sort->reading]);

		CHECK_FOR_INTERRUPTS();
		if (!more)
			move_to_next_tape(sort);
		if (sort->count > 0 &&
			(!more || MemoryContextMemAllocated(sort->loaded, false) + sort->count * sizeof(Piece) >
						  sort->memory))
			break;
	}
	sort_pieces(sort->pieces, sort->count);
	MemoryContextSwitchTo(caller);
}

void *
hm_place_sort_next(HmPlaceSort *sort, Size *size)
{
	if (sort->next == sort->count)
		load_pieces(sort);
	if (sort->count == 0)
		return NULL;
	if (sort->next + PREFETCH_DISTANCE < sort->count)
		hm_prefetch_lines(sort->pieces[sort->next + PREFETCH_DISTANCE].data, 4);
	*size = sort->pieces[sort->next].header.size;
	return sort->pieces[sort->next++].data;
}

void
hm_place_sort_end(HmPlaceSort *sort)
{
	LogicalTapeSetClose(sort->file);
	MemoryContextDelete(sort->context);
}
