/*
 * digest.c
 *	  When a run gets a digest, and keeping it.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"

#include "index/digest.h"
#include "util/budget.h"

#define MAX_BLOCK_BYTES ((Size) 64 * 1024)

/*
 * One run's digest for one index.  It is freed with the run's header, which is read afresh when the
 * table's definition changes.
 */
typedef struct Digest
{
	Oid index;
	const HmDigestKind *kind;
	int searches;
	Size bytes; /* that it takes, as far as is known */
	HmKept *kept;

	MemoryContext context; /* of the rest; NULL while there is none */
	void *contents;
	Bitmapset *always; /* the blocks with an entry that matches anything */
} Digest;

typedef struct Making
{
	Digest *digest;
	const HmTable *table;
	Relation index;
	int block;
	bool matches_anything;
} Making;

void
hm_index_values(const HmTable *table, Relation index, HeapTuple tuple, Datum *values, bool *isnull)
{
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
		values[i] =
			heap_getattr(tuple, index->rd_index->indkey.values[i], table->rule->desc, &isnull[i]);
}

const HmDigestKind *
hm_digest_kind(const HmTable *table, Relation index, HmIndexKeys *conditions)
{
	return hm_hashed_digest_serves(index, table->rule->desc, conditions) ? &hm_hashed_digest
																		 : &hm_sorted_digest;
}

/* Free a digest's contents when the memory budget needs the room.  It can be made again. */
static void
drop(void *arg)
{
	Digest *digest = arg;

	MemoryContextDelete(digest->context);
	digest->context = NULL;
	digest->searches = 0;
}

/* Find the run's digest of this kind for the index, or add one that has no contents yet. */
static Digest *
digest_of(HmRun *run, Relation index, const HmDigestKind *kind)
{
	MemoryContext caller;
	Digest *digest;
	ListCell *cell;

	foreach (cell, run->digests)
	{
		digest = lfirst(cell);
		if (digest->index == RelationGetRelid(index) && digest->kind == kind)
			return digest;
	}

	caller = MemoryContextSwitchTo(run->context);
	digest = palloc0(sizeof(Digest));
	digest->index = RelationGetRelid(index);
	digest->kind = kind;
	digest->bytes = kind->size(index, run->nentries);
	digest->kept = hm_kept_create(run->context, drop, digest);
	run->digests = lappend(run->digests, digest);
	MemoryContextSwitchTo(caller);
	return digest;
}

static bool
add_entry(HmEntry *entry, void *arg)
{
	Making *making = arg;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	if (hm_entry_matches_anything(making->table, entry))
		making->matches_anything = true;
	else if (hm_entry_has_values(entry))
	{
		hm_index_values(making->table, making->index, &entry->tuple, values, isnull);
		making->digest->kind->add(making->digest->contents, values, isnull, making->block);
	}
	return true;
}

/*
 * Read the whole run to fill in a digest.  If the memory budget runs out, leave it empty, with a
 * better estimate of its size for the next attempt.
 */
static void
make_digest(Digest *digest, HmReader *reader, HmRun *run, Relation index)
{
	Making making = {digest, reader->table, index};
	Size least = digest->kind->size(index, run->nentries);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge digest", ALLOCSET_SMALL_MINSIZE,
							  ALLOCSET_SMALL_INITSIZE, MAX_BLOCK_BYTES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	digest->contents = digest->kind->begin(index, reader->table->rule->desc, run->nentries);
	digest->always = NULL;
	MemoryContextSwitchTo(caller);
	for (; making.block < run->nblocks; making.block++)
	{
		Size bytes;

		making.matches_anything = false;
		hm_reader_visit_block(reader, run, making.block, false, add_entry, &making);
		if (making.matches_anything)
		{
			MemoryContextSwitchTo(context);
			digest->always = bms_add_member(digest->always, making.block);
			MemoryContextSwitchTo(caller);
		}
		bytes = MemoryContextMemAllocated(context, false);
		digest->bytes = least + (bytes - least) * run->nblocks / (making.block + 1);
		if (!hm_kept_make_room(bytes))
		{
			MemoryContextDelete(context);
			return;
		}
	}
	if (digest->kind->finish != NULL)
		digest->kind->finish(digest->contents, index);
	MemoryContextSetParent(context, run->context);
	digest->context = context;
	hm_kept_add(digest->kept, digest->bytes);
}

Bitmapset *
hm_digest_blocks(HmReader *reader, HmRun *run, Relation index, const HmDigestKind *kind,
				 HmIndexKeys *conditions)
{
	Digest *digest = digest_of(run, index, kind);

	if (digest->searches < kind->searches_before)
		digest->searches++;
	else if (digest->context == NULL && hm_kept_make_room(digest->bytes))
		make_digest(digest, reader, run, index);
	if (digest->context == NULL)
		return bms_add_range(NULL, 0, run->nblocks - 1);
	hm_kept_use(digest->kept);
	return kind->search(digest->contents, conditions, bms_copy(digest->always));
}
