/*
 * record_check.c
 *	  Working out whether a record fits a page and each index.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heaptoast.h"
#include "access/nbtree.h"
#include "access/table.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "table/record_check.h"

/*
 * Values of up to this size together fit an entry of any built-in kind of index.  The tightest
 * limits are a third of a page for btree and GIN, and half of one for BRIN's two bounds.
 */
#define SAFE_INDEX_BYTES (BLCKSZ / 4)

/* Longer values may fit too once compressed, but another session may compress them less well. */
#define SAFE_BTREE_BYTES (BLCKSZ / 3 - 64)

/* The most that the toaster leaves of a value that it may move out of line, with alignment */
#define TOASTED_BYTES (MAXALIGN(TOAST_POINTER_SIZE) + sizeof(int32))

struct HmRecordCheck
{
	HmTable *table;
	bool plain_btrees; /* whose entries are never much larger than the record */

	List *indexes; /* of IndexInfo, with this check's own expression states */
	EState *estate;
	TupleTableSlot *slot;
};

Size
hm_stored_bytes(Form_pg_attribute column, Size size)
{
	if (column->attlen == -1 && column->attstorage != TYPSTORAGE_PLAIN)
		return Min(size + sizeof(int32), TOASTED_BYTES);
	return column->attlen > 0 ? TYPEALIGN(MAXIMUM_ALIGNOF, column->attlen) : MAXALIGN(size);
}

Size
hm_header_bytes(TupleDesc desc)
{
	return MAXALIGN(SizeofHeapTupleHeader + BITMAPLEN(desc->natts));
}

HmRecordCheck *
hm_record_check_create(HmTable *table)
{
	HmRecordCheck *check = palloc0(sizeof(HmRecordCheck));
	ListCell *cell;

	check->table = table;
	check->plain_btrees = true;
	foreach (cell, table->index_checks)
	{
		IndexInfo *index = lfirst(cell);

		if (index->ii_Am != BTREE_AM_OID || index->ii_Expressions != NIL ||
			index->ii_Predicate != NIL)
			check->plain_btrees = false;
	}
	return check;
}

/* Make the executor state on first use.  Small records with plain btrees never need it. */
static void
prepare_check(HmRecordCheck *check)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(check));
	ListCell *cell;

	check->estate = CreateExecutorState();
	check->slot = MakeSingleTupleTableSlot(check->table->rule->desc, &TTSOpsHeapTuple);
	GetPerTupleExprContext(check->estate)->ecxt_scantuple = check->slot;
	foreach (cell, check->table->index_checks)
	{
		IndexInfo *index = palloc(sizeof(IndexInfo));

		*index = *(IndexInfo *) lfirst(cell);
		index->ii_PredicateState = ExecPrepareQual(index->ii_Predicate, check->estate);
		check->indexes = lappend(check->indexes, index);
	}
	MemoryContextSwitchTo(caller);
}

static Size
raw_bytes(Datum value, int16 length)
{
	if (length == -1)
		return toast_raw_datum_size(value);
	return length > 0 ? (Size) length : strlen(DatumGetCString(value)) + 1;
}

/* Evaluate the index's entry for the record in the slot.  Is it surely small enough? */
static bool
fits_index(HmRecordCheck *check, IndexInfo *index)
{
	TupleDesc desc = check->table->rule->desc;
	ListCell *expression = list_head(index->ii_Expressions);
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	Size size = 0;

	if (!ExecQual(index->ii_PredicateState, GetPerTupleExprContext(check->estate)))
		return true;
	FormIndexDatum(index, check->slot, check->estate, values, isnull);
	for (int i = 0; i < index->ii_NumIndexAttrs; i++)
	{
		AttrNumber attnum = index->ii_IndexAttrNumbers[i];
		int16 length;

		if (attnum != InvalidAttrNumber)
			length = TupleDescAttr(desc, attnum - 1)->attlen;
		else
		{
			length = get_typlen(exprType(lfirst(expression)));
			expression = lnext(index->ii_Expressions, expression);
		}
		if (!isnull[i])
			size += MAXALIGN(raw_bytes(values[i], length));
	}
	return size <= (index->ii_Am == BTREE_AM_OID ? SAFE_BTREE_BYTES : SAFE_INDEX_BYTES);
}

static bool
fits_page(TupleTableSlot *slot)
{
	TupleDesc desc = slot->tts_tupleDescriptor;
	Size size = hm_header_bytes(desc);

	slot_getallattrs(slot);
	for (int i = 0; i < desc->natts; i++)
		if (!slot->tts_isnull[i])
			size += hm_stored_bytes(TupleDescAttr(desc, i),
									raw_bytes(slot->tts_values[i], TupleDescAttr(desc, i)->attlen));
	return size <= MaxHeapTupleSize;
}

/* Every index is evaluated even after one is too small, so that its errors reach the sender. */
static bool
fits_everywhere(HmRecordCheck *check, HeapTuple record)
{
	bool fits;
	ListCell *cell;

	if (check->estate == NULL)
		prepare_check(check);
	ResetPerTupleExprContext(check->estate);
	ExecStoreHeapTuple(record, check->slot, false);
	fits = record->t_len <= MaxHeapTupleSize || fits_page(check->slot);
	foreach (cell, check->indexes)
		fits = fits_index(check, lfirst(cell)) && fits;
	ExecClearTuple(check->slot);
	return fits;
}

static void
explain_restrictions(void *rel)
{
	errcontext("indexing a record of table \"%s\" as its owner, with search_path \"%s\"",
			   RelationGetRelationName((Relation) rel), HM_OWNERS_SEARCH_PATH);
}

/*
 * fits_everywhere() as the table's owner and with the compactor's search_path, since a function can
 * work for the sender and yet fail there.
 */
static bool
fits_for_compactor(HmRecordCheck *check, HeapTuple record)
{
	Relation rel = table_open(check->table->relid, NoLock);
	ErrorContextCallback context = {error_context_stack, explain_restrictions, rel};
	HmSavedUser saved;
	bool fits;

	hm_become_owner(rel, &saved);

	error_context_stack = &context;
	fits = fits_everywhere(check, record);
	error_context_stack = context.previous;
	hm_stop_being_owner(&saved);
	table_close(rel, NoLock);
	return fits;
}

bool
hm_record_can_wait(HmRecordCheck *check, HeapTuple record)
{
	if (check->plain_btrees && record->t_len <= SAFE_INDEX_BYTES / 2)
		return true;
	return check->table->indexes_run_user_code ? fits_for_compactor(check, record)
											   : fits_everywhere(check, record);
}
