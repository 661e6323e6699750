/*
 * run.c
 *	  Reading runs.
 */
#include "postgres.h"

#include "access/relation.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "storage/added_columns.h"
#include "storage/columns.h"
#include "storage/filter.h"
#include "storage/old_run.h"
#include "storage/run_header.h"

#define WORDS_PER_PAGE (HM_PAGE_BYTES / sizeof(uint64))

StaticAssertDecl(HM_MAX_NODE_ITEMS <= 1 << HM_TID_PAGED_INDEX_BITS, "a TID names every entry");

static Datum *
decode_key(const HmStore *store, HeapTuple tuple)
{
	Datum *values = palloc(store->key->ncolumns * sizeof(Datum));

	hm_key_extract(store->key, tuple, values);
	return values;
}

static void
decode_header(const HmDeltaScan *scan, HmPayloadReader *reader, HmRun *run)
{
	HmRunContents contents;
	HmRunHeader *header = hm_run_header_unpack(scan, reader, &contents);

	run->shared.xmin = header->sender;
	run->shared.arrival.step = header->first_step;
	run->nentries = header->nentries;
	run->nbytes = (int64) header->npages * BLCKSZ;
	run->block_bytes = hm_tree_node_bytes(header->largest_entry);
	run->level = (int) header->level;
	run->has_barriers = (header->entry_flags & HM_ENTRY_BARRIER) != 0;
	run->has_states = (header->entry_flags & HM_ENTRY_STATE) != 0;
	run->has_marks = (header->entry_flags & HM_ENTRY_MARKS) != 0;
	run->copied_down = header->copied_down != 0;
	run->repacked = header->by_compaction != 0;
	run->entries = header->entries;
	run->commits = header->commits;
	run->nblocks = (int) header->entries.end;
	run->pages = contents.pages;
	run->pages.checked = palloc0(header->npages / BITS_PER_BYTE + 1);
	run->parts = contents.parts;
	run->filter_words = header->filter_words;
	run->filter_page = header->filter_page;
	run->filter = contents.filter;
	run->first_key = decode_key(scan->store, contents.first_key);
	run->last_key = decode_key(scan->store, contents.last_key);
	run->is_bottom = hm_delta_is_bottom(scan);
	run->nrows = header->nrows;
	run->oldest_tombstone = header->oldest_tombstone;
}

static HmRun *
read_header(const HmDeltaScan *scan, const HmEntry *shared, MemoryContext context)
{
	MemoryContext caller;
	HmPayloadReader reader;
	HmPayloadReader opened;
	HmRun *run;

	hm_payload_open(&opened, hm_delta_payload(scan), scan->store, scan->store->rule_stamp);
	if (!hm_delta_is_bottom(scan))
		hm_check_added_columns(scan->store, opened.natts, scan->snapshot);
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge run", ALLOCSET_SMALL_SIZES));
	run = palloc0(sizeof(HmRun));
	run->context = CurrentMemoryContext;
	run->id = hm_delta_id(scan);
	run->shared = *shared;

	/* The run points into a copy, so that its context keeps nothing that detoasting left. */
	reader.data = memcpy(palloc(opened.end - opened.data), opened.data, opened.end - opened.data);
	reader.next = reader.data + (opened.next - opened.data);
	reader.end = reader.data + (opened.end - opened.data);
	pfree(opened.data);
	if (hm_delta_is_old(scan))
		hm_old_run_decode(scan->store, &reader, run);
	else
		decode_header(scan, &reader, run);
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(run->context, context);
	return run;
}

HmRun *
hm_run_read_header(const HmDeltaScan *scan, MemoryContext context)
{
	HmEntry shared = {0};

	hm_delta_describe(scan, &shared);
	return read_header(scan, &shared, context);
}

HmRun *
hm_run_read_undated(const HmDeltaScan *scan, MemoryContext context)
{
	return read_header(scan, &(HmEntry){.cmin = InvalidCommandId}, context);
}

void
hm_run_free(HmRun *run)
{
	MemoryContextDelete(run->context);
}

HmPages
hm_run_read_pages(const HmDeltaScan *scan)
{
	HmRunContents contents;
	HmPayloadReader reader;

	if (hm_delta_is_old(scan))
		return (HmPages){0};
	hm_payload_open_plain(&reader, hm_delta_payload(scan), scan->store);
	hm_run_header_unpack(scan, &reader, &contents);
	return contents.pages;
}

int64
hm_run_read_rows(const HmDeltaScan *scan)
{
	HmPayloadReader reader;

	hm_payload_open_plain(&reader, hm_delta_payload(scan), scan->store);
	return ((HmRunHeader *) hm_payload_get(&reader, sizeof(HmRunHeader)))->nrows;
}

void
hm_run_copy_down(const HmDeltaScan *scan, CommandId cid)
{
	const HmStore *store = scan->store;
	HmRunContents contents;
	HmPayloadReader reader;
	HmRunHeader *header;

	hm_payload_open(&reader, hm_delta_payload(scan), store, store->rule_stamp);
	header = hm_run_header_unpack(scan, &reader, &contents);
	header->file = store->file;
	header->copied_down = 1;
	contents.pages = hm_pages_duplicate(store, &contents.pages, hm_draw_instant());
	hm_delta_add_like(scan, contents.pages.run,
					  PointerGetDatum(hm_run_header_pack(store, *header, &contents)), cid);
}

bool
hm_run_may_have(const HmStore *store, const HmRun *run, uint64 hash)
{
	uint32 number = hm_filter_word(hash, run->filter_words);
	uint64 word;

	if (run->is_bottom)
		return true;
	if (run->filter != NULL)
		word = run->filter[number];
	else
		hm_pages_read(store, &run->pages, run->filter_page + number / WORDS_PER_PAGE,
					  number % WORDS_PER_PAGE * sizeof(uint64), &word, sizeof(word));
	return (word & hm_filter_bits(hash)) == hm_filter_bits(hash);
}

typedef struct Search
{
	const HmKey *key;
	HmKeyLocator locate;
	void *arg;
} Search;

/* An HmLocateSeparator.  It serves for entries too, as both begin with a tuple. */
static int
locate_item(char *item, void *arg)
{
	Search *search = arg;
	Datum values[INDEX_MAX_KEYS];
	HeapTupleData tuple;

	hm_payload_item_tuple((MinimalTuple) item, &tuple);
	hm_key_extract(search->key, &tuple, values);
	return search->locate(values, search->arg);
}

/* hm_run_seek() or, with 'last', hm_run_seek_last().  The header's keys often settle it. */
static int
seek(const HmStore *store, const HmRun *run, bool last, HmKeyLocator locate, void *arg)
{
	int first_side = locate(run->first_key, arg);
	int last_side = locate(run->last_key, arg);

	if (first_side > 0 || last_side < 0)
		return last ? -1 : run->nblocks;
	if ((last ? last_side : first_side) == 0)
		return last ? run->nblocks - 1 : 0;
	if (run->fences != NULL)
		return hm_old_run_seek(store, run, last, locate, arg);
	return (int) hm_tree_seek(store, &run->pages, &run->entries, last, locate_item,
							  &(Search){store->key, locate, arg});
}

int
hm_run_seek(const HmStore *store, const HmRun *run, HmKeyLocator locate, void *arg)
{
	return seek(store, run, false, locate, arg);
}

int
hm_run_seek_last(const HmStore *store, const HmRun *run, HmKeyLocator locate, void *arg)
{
	return seek(store, run, true, locate, arg);
}

/* Make a node of a bottom run's block, with its states as a merge would have written them. */
static void
convert_columns(const HmStore *store, const HmRun *run, int number, HmNode *node)
{
	MemoryContext caller = CurrentMemoryContext;
	uint32 offsets[HM_MAX_NODE_ITEMS];
	HmColumnBlock *columns;
	StringInfoData items;

	initStringInfo(&items);
	MemoryContextSwitchTo(AllocSetContextCreate(caller, "hudimerge block", ALLOCSET_DEFAULT_SIZES));
	columns = hm_columns_open(store, &run->pages, number);
	for (int row = 0; row < columns->nrows; row++)
	{
		HmEntry entry;

		hm_columns_entry(columns, row, NULL, &entry);
		offsets[row] = items.len;
		hm_entry_put(&items, &entry);
		memcpy(((MinimalTuple) (items.data + offsets[row]))->mt_padding + HM_XMIN_PADDING,
			   &entry.xmin, sizeof(TransactionId));
	}
	appendBinaryStringInfo(&items, (char *) offsets, columns->nrows * (int) sizeof(uint32));
	*node = (HmNode){items.data,	 (uint32 *) (items.data + items.len) - columns->nrows,
					 columns->nrows, columns->header->first_item,
					 columns->page,	 columns->end};
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

void
hm_run_read_block(const HmStore *store, const HmRun *run, int number, Snapshot snapshot,
				  HmBlock *block)
{
	Assert(number >= 0 && number < run->nblocks);
	block->run = run;
	if (run->fences != NULL)
	{
		hm_old_run_read_block(store, number, snapshot, block);
		return;
	}
	if (run->is_bottom)
		convert_columns(store, run, number, &block->node);
	else
		hm_tree_read(store, &run->pages, number, &block->node);
	block->first_tid = hm_tid_number_of_page(hm_pages_block(&run->pages, block->node.page));
}

int
hm_block_search(const HmStore *store, const HmBlock *block, bool after, HmKeyLocator locate,
				void *arg)
{
	return hm_node_search(&block->node, after, locate_item, &(Search){store->key, locate, arg});
}

typedef struct Bound
{
	HmKey *definition;
	const Datum *key;
} Bound;

/* An HmKeyLocator for the range of all keys above the bound. */
static int
locate_above(const Datum *values, void *arg)
{
	Bound *bound = arg;

	return hm_key_compare(bound->definition, values, bound->key) > 0 ? 0 : -1;
}

int64
hm_run_count_through(const HmStore *store, const HmRun *run, const Datum *key, Snapshot snapshot)
{
	Bound bound = {store->key, key};
	int number = hm_run_seek(store, run, locate_above, &bound);
	HmBlock block;
	int64 count;

	if (number == run->nblocks)
		return run->nentries;
	hm_run_read_block(store, run, number, snapshot, &block);
	count = block.node.first_item + hm_block_search(store, &block, false, locate_above, &bound);
	hm_block_free(&block);
	return count;
}

/* A barrier, and a loose record that compaction carried forward, count as none. */
void
hm_visit_commits_of_row(const HmDeltaScan *scan, bool loose,
						void (*visit)(const HmRunCommit *commit, void *arg), void *arg)
{
	HmRunCommit commit = {0};
	HmEntry entry;
	HmNode node;

	CHECK_FOR_INTERRUPTS();
	if (loose)
	{
		pfree(hm_delta_read_tuple(scan, &entry));
		commit.records = (entry.flags & (HM_ENTRY_BARRIER | HM_ENTRY_REPACKED)) == 0;
	}
	else if (hm_delta_id(scan) != HM_PROGRESS_ID)
	{
		HmRun *run = hm_run_read_header(scan, CurrentMemoryContext);

		commit.records = run->repacked ? 0 : run->nentries;
		for (uint32 page = run->commits.first; page < run->commits.end; page = node.end)
		{
			hm_tree_read(scan->store, &run->pages, page, &node);
			for (int i = 0; i < node.nitems; i++)
				visit((HmRunCommit *) hm_node_item(&node, i), arg);
			pfree(node.memory);
		}
		hm_run_free(run);
	}
	if (commit.records == 0)
		return;
	commit.instant = hm_delta_commit(scan, &commit.at);
	visit(&commit, arg);
}

/* Find the pages of a run, dead or alive, by its id.  Recent runs are found soonest. */
static bool
find_pages(const HmStore *store, int64 id, HmPages *pages)
{
	SnapshotData not_yet_dead;
	HmDeltaScan scan;
	bool found = false;

	hm_delta_scan_undead_runs(&scan, store, &not_yet_dead);
	while (!found && hm_side_previous(&scan.rows))
		found = hm_delta_id(&scan) == id;
	if (found)
		*pages = hm_run_read_pages(&scan);
	hm_delta_end(&scan);
	return found;
}

/* The key of a row in the bottom run's block that starts on the stamped page, or NULL */
static HeapTuple
fetch_key_of_bottom(const HmStore *store, const HmPageStamp *stamp, int index)
{
	Datum key[INDEX_MAX_KEYS];
	HmColumnBlock *block;
	HmPages pages;

	if (!find_pages(store, stamp->run, &pages))
		return NULL;
	block = hm_columns_open(store, &pages, stamp->number);
	if (index >= block->nrows)
		return NULL;
	hm_columns_key(block, index, key);
	return hm_key_tuple(store->key, key);
}

bool
hm_run_stamp_at(const HmStore *store, ItemPointer tid, HmPageStamp *stamp, int *index)
{
	Relation rel = relation_open(store->relid, NoLock);
	BlockNumber block;
	bool found = hm_tid_locate_page(tid, &block, index) && block < RelationGetNumberOfBlocks(rel) &&
				 hm_page_stamp_at(rel, block, stamp) && stamp->continues == 0;

	relation_close(rel, NoLock);
	return found;
}

HeapTuple
hm_run_fetch_tuple(const HmStore *store, ItemPointer tid)
{
	HeapTuple copy = NULL;
	BlockNumber block;
	HmPageStamp stamp;
	HmPages pages;
	HmNode node;
	int index;

	if (!hm_tid_locate_page(tid, &block, &index))
		return hm_old_run_fetch_tuple(store, tid);
	if (!hm_run_stamp_at(store, tid, &stamp, &index))
		return NULL;
	if (stamp.kind != HM_PAGE_ENTRIES)
		return stamp.kind == HM_PAGE_COLUMNS ? fetch_key_of_bottom(store, &stamp, index) : NULL;

	/* The TID says where a block of one page is.  For a larger one we need the run's header. */
	pages = (HmPages){stamp.run, stamp.number + 1, 1, &(HmExtent){stamp.number, block}};
	if (!hm_tree_node_is_one_page(store, &pages, stamp.number) &&
		!find_pages(store, stamp.run, &pages))
		return NULL;
	hm_tree_read(store, &pages, stamp.number, &node);
	if (index < node.nitems)
		copy = hm_payload_copy_tuple(hm_node_item(&node, index));
	pfree(node.memory);
	return copy;
}
