/*
 * run_walk.c
 *	  Going through all of a run's entries.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "storage/run_walk.h"

void
hm_run_walk_begin(HmRunWalk *walk, const HmStore *store, const HmRun *run, Snapshot snapshot)
{
	*walk = (HmRunWalk){.store = store, .snapshot = snapshot, .block.run = run, .place = -1};
	memcpy(walk->key, run->first_key, store->key->ncolumns * sizeof(Datum));
}

bool
hm_run_walk_next(HmRunWalk *walk)
{
	HmKey *definition = walk->store->key;
	const HmRun *run = walk->block.run;
	char *spent = NULL;
	Datum key[INDEX_MAX_KEYS];
	bool more = true;

	if (++walk->index >= walk->block.node.nitems)
	{
		CHECK_FOR_INTERRUPTS();
		spent = walk->block.node.memory;
		more = (int) walk->block.node.end < run->nblocks;
		if (more)
			hm_run_read_block(walk->store, run, (int) walk->block.node.end, walk->snapshot,
							  &walk->block);
		walk->index = 0;
	}
	if (more)
	{
		hm_block_entry(&walk->block, walk->index, &walk->entry);
		hm_key_extract(definition, &walk->entry.tuple, key);
		walk->in_order = hm_key_compare(definition, walk->key, key) <= 0 &&
						 hm_key_compare(definition, key, run->last_key) <= 0;
		memcpy(walk->key, key, definition->ncolumns * sizeof(Datum));
		walk->place++;
	}
	if (spent != NULL)
		pfree(spent);
	return more;
}

bool
hm_run_walk_is_in_filter(const HmRunWalk *walk)
{
	return hm_run_may_have(walk->store, walk->block.run, hm_key_hash(walk->store->key, walk->key));
}

static int
locate_own_key(const Datum *values, void *arg)
{
	const HmRunWalk *walk = arg;

	return hm_key_compare(walk->store->key, values, walk->key);
}

bool
hm_run_walk_is_found(const HmRunWalk *walk)
{
	return hm_run_seek(walk->store, walk->block.run, locate_own_key,
					   unconstify(HmRunWalk *, walk)) < (int) walk->block.node.end;
}
