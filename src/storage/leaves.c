/*
 * leaves.c
 *	  Reading and filling a btree a leaf at a time.
 *
 * Only the plainest cases are handled here: a key whose entries are all on one leaf, and an entry
 * that fits between two others as the page stands.  Splits, posting lists and deletion are left to
 * nbtree.
 *
 * Filling a leaf means writing nbtree's WAL record by hand, so it has to earn its keep.  With every
 * entry going through _bt_doinsert() instead, compacting a million records takes 16% longer, and
 * 32% longer with two more indexes (the benchmark's sustained-indexed).  put_entry() is compared
 * with each major version's _bt_insertonpg(); within one, the record cannot change, as standbys of
 * any minor release must replay it.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/nbtxlog.h"
#include "access/xact.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/rel.h"

#include "storage/leaves.h"

#if PG_VERSION_NUM >= 190000
#error "compare put_entry() with this version's _bt_insertonpg(), then allow it here"
#elif PG_VERSION_NUM >= 170000
#define search_btree(index, heap, key, leaf, access) _bt_search(index, heap, key, leaf, access)
#elif PG_VERSION_NUM >= 160000
#define search_btree(index, heap, key, leaf, access)                                               \
	_bt_search(index, heap, key, leaf, access, NULL)
#else
#define search_btree(index, heap, key, leaf, access) _bt_search(index, key, leaf, access, NULL)
#endif

/* Well below nbtree's limit, so that the error for an entry that is too large is nbtree's. */
#define MAX_PLAIN_ENTRY (BLCKSZ / 4)

/* A place on a page */
typedef struct Position
{
	Relation heap;
	Relation index;
	BTScanInsert key;
	Page page;
	OffsetNumber offset; /* invalid until the page has been searched */
} Position;

struct HmLeafReader
{
	Position at; /* its page is NULL, or 'copy' */
	PGAlignedBlock copy;
	Position above; /* its page is NULL, or 'parent_copy' */
	PGAlignedBlock parent_copy;
	BlockNumber last_parent;
	ItemPointerData tids[MaxTIDsPerBTreePage];
};

/* The key's leaf, locked.  For reading, an empty index has none.  'parent' may be NULL. */
static Buffer
descend(Position *at, int access, BlockNumber *parent)
{
	Buffer leaf;
	BTStack stack = search_btree(at->index, at->heap, at->key, &leaf, access);

	if (parent != NULL)
		*parent = stack != NULL ? stack->bts_blkno : InvalidBlockNumber;
	_bt_freestack(stack);
	at->page = BufferIsValid(leaf) ? BufferGetPage(leaf) : NULL;
	at->offset = InvalidOffsetNumber;
	return leaf;
}

static int
compare_at(const Position *at, OffsetNumber offset)
{
	return _bt_compare(at->index, at->key, at->page, offset);
}

static int
compare_to_high_key(const Position *at)
{
	return P_RIGHTMOST(BTPageGetOpaque(at->page)) ? -1 : compare_at(at, P_HIKEY);
}

/*
 * Move on to the first item that is not below the key, or past the last.  Returns whether that item
 * equals the key.  The next key is seldom far, so the steps start small.
 */
static bool
advance(Position *at)
{
	int end = PageGetMaxOffsetNumber(at->page) + 1;
	int low =
		at->offset != InvalidOffsetNumber ? at->offset : P_FIRSTDATAKEY(BTPageGetOpaque(at->page));
	int step = at->offset != InvalidOffsetNumber ? 1 : end;
	bool equal = false;

	while (low < end)
	{
		int probe = low + Min(step, (end - low) / 2);
		int result = compare_at(at, (OffsetNumber) probe);

		if (result > 0)
		{
			low = probe + 1;
			step = Min(step * 2, end);
		}
		else
		{
			end = probe;
			equal = result == 0;
		}
	}
	at->offset = (OffsetNumber) low;
	return equal;
}

static bool
is_past_last_item(const Position *at)
{
	return at->offset > PageGetMaxOffsetNumber(at->page);
}

/* A key for searching by the index's first columns.  The caller sets its scan keys' arguments. */
static BTScanInsert
make_search_key(Relation index, int ncolumns)
{
	BTScanInsert key = _bt_mkscankey(index, NULL);

	_bt_metaversion(index, &key->heapkeyspace, &key->allequalimage);
	key->anynullkeys = false;
	key->keysz = ncolumns;
	for (int i = 0; i < ncolumns; i++)
		key->scankeys[i].sk_flags &= ~SK_ISNULL;
	return key;
}

/* A standby's snapshots can see rows whose entries the primary has marked dead. */
static bool
leaf_may_have_key(Position *at)
{
	advance(at);
	while (!is_past_last_item(at) && ItemIdIsDead(PageGetItemId(at->page, at->offset)) &&
		   !TransactionStartedDuringRecovery())
		at->offset++;
	return is_past_last_item(at) ? compare_to_high_key(at) >= 0 : compare_at(at, at->offset) == 0;
}

bool
hm_leaves_may_have(Relation heap, Relation index, Datum first_column)
{
	Position at = {heap, index};
	bool result = false;
	Buffer leaf;

	at.key = make_search_key(index, 1);
	at.key->scankeys[0].sk_argument = first_column;
	leaf = descend(&at, BT_READ, NULL);
	if (BufferIsValid(leaf))
	{
		result = leaf_may_have_key(&at);
		_bt_relbuf(index, leaf);
	}
	pfree(at.key);
	return result;
}

int
hm_leaves_count_if_one(Relation heap, Relation index)
{
	Position at = {heap, index, make_search_key(index, 0)};
	Buffer leaf = descend(&at, BT_READ, NULL);
	int count = 0;

	if (BufferIsValid(leaf))
	{
		BTPageOpaque opaque = BTPageGetOpaque(at.page);

		count = P_LEFTMOST(opaque) && P_RIGHTMOST(opaque) ? PageGetMaxOffsetNumber(at.page) : -1;
		_bt_relbuf(index, leaf);
	}
	pfree(at.key);
	return count;
}

HmLeafReader *
hm_leaf_reader_create(Relation heap, Relation index)
{
	return hm_leaf_reader_create_for(heap, index, IndexRelationGetNumberOfKeyAttributes(index));
}

HmLeafReader *
hm_leaf_reader_create_for(Relation heap, Relation index, int ncolumns)
{
	HmLeafReader *reader = palloc(sizeof(HmLeafReader));
	BTScanInsert key = make_search_key(index, ncolumns);

	reader->at = reader->above = (Position){heap, index, key};
	reader->last_parent = InvalidBlockNumber;
	return reader;
}

/* Copy a locked page, and release its buffer.  If it is being deleted, at->page becomes NULL. */
static void
take_copy(Position *at, Buffer buffer, PGAlignedBlock *copy)
{
	Page page = BufferGetPage(buffer);

	at->page = P_IGNORE(BTPageGetOpaque(page)) ? NULL : memcpy(copy->data, page, BLCKSZ);
	at->offset = InvalidOffsetNumber;
	_bt_relbuf(at->index, buffer);
}

/*
 * Copy the key's leaf by way of our copy of the last leaf's parent, which saves a descent.  Returns
 * false if there is no such copy, or the key is not on the leaf that it leads to.
 *
 * An old copy is as good as the page that any descent has just unlocked: keys only ever move right,
 * and the caller's snapshot keeps a deleted page from being used again.
 */
static bool
step_down(HmLeafReader *reader)
{
	Position *above = &reader->above;
	IndexTuple pivot;

	if (above->page == NULL)
		return false;
	advance(above);
	if (is_past_last_item(above) && compare_to_high_key(above) > 0)
		return false;
	pivot = (IndexTuple) PageGetItem(above->page, PageGetItemId(above->page, above->offset - 1));
	take_copy(&reader->at, _bt_getbuf(above->index, BTreeTupleGetDownLink(pivot), BT_READ),
			  &reader->copy);
	return reader->at.page != NULL && compare_to_high_key(&reader->at) <= 0;
}

/* Returns false if the index is empty. */
static bool
copy_leaf_of_key(HmLeafReader *reader)
{
	BlockNumber parent;
	Buffer leaf;

	if (step_down(reader))
		return true;
	reader->above.page = NULL;
	leaf = descend(&reader->at, BT_READ, &parent);
	if (!BufferIsValid(leaf))
		return false;
	take_copy(&reader->at, leaf, &reader->copy);

	/* Keys that are close enough to share a parent will go on doing so. */
	if (BlockNumberIsValid(parent) && parent == reader->last_parent)
		take_copy(&reader->above, _bt_getbuf(reader->at.index, parent, BT_READ),
				  &reader->parent_copy);
	reader->last_parent = parent;
	return true;
}

static int
copy_tids(const Position *at, ItemPointer tids)
{
	ItemId item = PageGetItemId(at->page, at->offset);
	IndexTuple entry = (IndexTuple) PageGetItem(at->page, item);

	if (ItemIdIsDead(item))
		return 0;
	if (!BTreeTupleIsPosting(entry))
	{
		*tids = entry->t_tid;
		return 1;
	}
	memcpy(tids, BTreeTupleGetPosting(entry),
		   BTreeTupleGetNPosting(entry) * sizeof(ItemPointerData));
	return BTreeTupleGetNPosting(entry);
}

int
hm_leaf_reader_find(HmLeafReader *reader, const Datum *key, ItemPointer *tids)
{
	Position *at = &reader->at;
	int count = 0;
	bool equal = false;

	Assert(!TransactionStartedDuringRecovery());

	/* An ordinary scan takes the predicate locks. */
	if (IsolationIsSerializable() || !at->key->heapkeyspace)
		return -1;
	for (int i = 0; i < at->key->keysz; i++)
		at->key->scankeys[i].sk_argument = key[i];

	if (at->page != NULL)
		equal = advance(at);
	if (at->page == NULL || (is_past_last_item(at) && compare_to_high_key(at) > 0))
	{
		if (!copy_leaf_of_key(reader))
			return 0;
		equal = advance(at);
	}

	while (equal)
	{
		count += copy_tids(at, reader->tids + count);
		at->offset++;
		equal = !is_past_last_item(at) && compare_at(at, at->offset) == 0;
	}
	*tids = reader->tids;
	return is_past_last_item(at) && compare_to_high_key(at) == 0 ? -1 : count;
}

/* Make the search key that of an entry, including its heap TID. */
static void
aim_at_entry(Position *at, IndexTuple entry)
{
	BTScanInsert key = at->key;

	key->scantid = &entry->t_tid;
	for (int i = 0; i < key->keysz; i++)
	{
		ScanKey column = &key->scankeys[i];
		bool isnull;

		column->sk_argument = index_getattr(entry, i + 1, RelationGetDescr(at->index), &isnull);
		column->sk_flags = (column->sk_flags & ~SK_ISNULL) | (isnull ? SK_ISNULL : 0);
	}
}

/* What _bt_insertonpg() does, and logs, for a leaf that has room. */
static void
put_entry(const Position *at, Buffer leaf, IndexTuple entry)
{
	START_CRIT_SECTION();
	if (PageAddItem(at->page, (Item) entry, MAXALIGN(IndexTupleSize(entry)), at->offset, false,
					false) == InvalidOffsetNumber)
		elog(PANIC, "failed to add an entry to index \"%s\"", RelationGetRelationName(at->index));
	MarkBufferDirty(leaf);
	if (RelationNeedsWAL(at->index))
	{
		xl_btree_insert record = {.offnum = at->offset};
		XLogRecPtr lsn;

		XLogBeginInsert();
		XLogRegisterData((char *) &record, SizeOfBtreeInsert);
		XLogRegisterBuffer(0, leaf, REGBUF_STANDARD);
		XLogRegisterBufData(0, (char *) entry, IndexTupleSize(entry));
		lsn = XLogInsert(RM_BTREE_ID, XLOG_BTREE_INSERT_LEAF);
		PageSetLSN(at->page, lsn);
	}
	END_CRIT_SECTION();
}

/*
 * Put as many of the leading entries as belong on the first one's leaf there, and return how many.
 * Sets '*stuck' if the next needs nbtree's own insertion.
 */
static int
fill_leaf(Position *at, IndexTuple *entries, int count, bool *stuck)
{
	Buffer leaf;
	int done = 0;

	aim_at_entry(at, entries[0]);
	leaf = descend(at, BT_WRITE, NULL);
	CheckForSerializableConflictIn(at->index, NULL, BufferGetBlockNumber(leaf));
	for (;;)
	{
		Size size = MAXALIGN(IndexTupleSize(entries[done]));
		OffsetNumber previous = at->offset;
		bool in_posting_list = advance(at);

		/* Above an item of this leaf and up to its high key, an entry belongs to no other. */
		if (done > 0 &&
			(at->offset == previous || (is_past_last_item(at) && compare_to_high_key(at) > 0)))
			break;
		*stuck = in_posting_list || size > MAX_PLAIN_ENTRY || size > PageGetFreeSpace(at->page);
		if (*stuck)
			break;
		put_entry(at, leaf, entries[done]);
		if (++done == count)
			break;
		aim_at_entry(at, entries[done]);
	}
	_bt_relbuf(at->index, leaf);
	return done;
}

void
hm_leaves_insert(Relation heap, Relation index, IndexTuple *entries, int count)
{
	Position at = {heap, index, _bt_mkscankey(index, entries[0])};

	for (int done = 0; done < count;)
	{
		bool stuck = !at.key->heapkeyspace;

		CHECK_FOR_INTERRUPTS();
		if (!stuck)
			done += fill_leaf(&at, entries + done, count - done, &stuck);

		/* No hint to look for dead versions: in bulk, nearly all the old ones are still live. */
		if (stuck)
			_bt_doinsert(index, entries[done++], UNIQUE_CHECK_NO, false, heap);
	}
	pfree(at.key);
}
