/*
 * record_buffer.c
 *	  One key's records, kept until they can be merged.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "merge/condense.h"
#include "staging/record_buffer.h"

/* A buffer that never holds more than this is not worth precombining. */
#define FEW_RECORDS 16

/* How much is read back from the file at a time, and how much of the file stays in memory. */
#define CHUNK_KILOBYTES 64

/* The columns of a row in the file. */
enum
{
	FILE_IS_DELETE,
	FILE_TUPLE,
	FILE_POSITION,
	FILE_ARRIVAL,
	FILE_COLUMNS
};

typedef struct SortItem
{
	Datum arrival;
	int position;
	HmRecord record;
} SortItem;

bool
hm_may_precombine_any_records(const HmRule *rule)
{
	return rule->arrival_column == InvalidAttrNumber || !hm_rule_has_deletes(rule) ||
		   (rule->column_group == NULL && rule->insert_only == NULL);
}

bool
hm_may_condense(const HmRule *rule)
{
	return rule->column_merge != NULL && !hm_rule_has_deletes(rule) &&
		   (rule->arrival_column == InvalidAttrNumber ||
			!hm_rule_combines(rule, rule->arrival_column));
}

void
hm_buffering_prepare(HmBuffering *buffering)
{
	TupleDesc desc = CreateTemplateTupleDesc(FILE_COLUMNS);
	Oid arrival_type = BOOLOID;

	if (buffering->arrival != InvalidAttrNumber)
	{
		Form_pg_attribute column = TupleDescAttr(buffering->desc, buffering->arrival - 1);

		arrival_type = column->atttypid;
		hm_prepare_sort(&buffering->arrival_order, arrival_type, column->attcollation, false);
	}
	TupleDescInitEntry(desc, FILE_IS_DELETE + 1, NULL, BOOLOID, -1, 0);
	TupleDescInitEntry(desc, FILE_TUPLE + 1, NULL, BYTEAOID, -1, 0);
	TupleDescInitEntry(desc, FILE_POSITION + 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(desc, FILE_ARRIVAL + 1, NULL, arrival_type, -1, 0);
	buffering->file_desc = desc;
}

void
hm_check_arrival(bool isnull, const char *column)
{
	if (isnull)
		ereport(ERROR, (errcode(ERRCODE_NOT_NULL_VIOLATION),
						errmsg("null value in arrival column \"%s\"", column)));
}

static Datum
arrival_of(const HmBuffering *buffering, HeapTuple tuple)
{
	bool isnull;

	return heap_getattr(tuple, buffering->arrival, buffering->desc, &isnull);
}

/* Order by the arrival column, and equal values by position, so that the sort is stable. */
static int
compare_arrival(const void *left, const void *right, void *order)
{
	const SortItem *a = left;
	const SortItem *b = right;
	int result = ApplySortComparator(a->arrival, false, b->arrival, false, order);

	return result != 0 ? result : a->position - b->position;
}

/* Sort the records that are in memory by the arrival column, if there is one. */
static void
sort_in_memory(HmBuffering *buffering, HmRecordBuffer *buffer)
{
	SortItem *items;

	if (buffering->arrival == InvalidAttrNumber || buffer->nrecords < 2)
		return;

	items = palloc_extended(sizeof(SortItem) * buffer->nrecords, MCXT_ALLOC_HUGE);
	for (int i = 0; i < buffer->nrecords; i++)
		items[i] =
			(SortItem){arrival_of(buffering, buffer->records[i].tuple), i, buffer->records[i]};
	qsort_interruptible(items, buffer->nrecords, sizeof(SortItem), compare_arrival,
						&buffering->arrival_order);
	for (int i = 0; i < buffer->nrecords; i++)
		buffer->records[i] = items[i].record;
	pfree(items);
}

/*
 * The memory to count for a record: its tuple, and two slots of the array, which grows by doubling.
 */
static Size
space_for(HeapTuple tuple)
{
	return GetMemoryChunkSpace(tuple) + 2 * sizeof(HmRecord);
}

static MemoryContext
create_scratch(void)
{
	return AllocSetContextCreate(CurrentMemoryContext, "hudimerge records", ALLOCSET_DEFAULT_SIZES);
}

/*
 * Precombine the records in memory, and free those that cannot affect the result.  This relies on
 * hm_precombine() keeping the survivors in order.
 */
static void
drop_needless_records(HmBuffering *buffering, HmRecordBuffer *buffer)
{
	MemoryContext scratch = create_scratch();
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Size size = sizeof(HmRecord) * buffer->nrecords;
	HmRecord *kept = palloc_extended(size, MCXT_ALLOC_HUGE);
	int nkept;
	int next = 0;

	sort_in_memory(buffering, buffer);
	memcpy(kept, buffer->records, size);
	nkept = hm_precombine(buffering->merger, kept, buffer->nrecords);

	for (int i = 0; i < buffer->nrecords; i++)
	{
		HeapTuple tuple = buffer->records[i].tuple;

		if (next < nkept && kept[next].tuple == tuple)
			buffer->records[next++] = buffer->records[i];
		else
		{
			buffer->bytes -= space_for(tuple);
			heap_freetuple(tuple);
		}
	}
	buffer->nrecords = nkept;

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
free_records(HmRecordBuffer *buffer)
{
	for (int i = 0; i < buffer->nrecords; i++)
		heap_freetuple(buffer->records[i].tuple);
	buffer->nrecords = 0;
	buffer->bytes = buffer->condensed_bytes = 0;
}

/* Replace the records in memory by what hm_condense() makes of them. */
static void
condense_records(HmBuffering *buffering, HmRecordBuffer *buffer)
{
	MemoryContext scratch = create_scratch();
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Size size = sizeof(HmRecord) * buffer->nrecords;
	HmRecord *kept = palloc_extended(size, MCXT_ALLOC_HUGE);
	int nkept;

	sort_in_memory(buffering, buffer);
	memcpy(kept, buffer->records, size);
	nkept = hm_condense(buffering->merger, kept, buffer->nrecords);
	MemoryContextSwitchTo(caller);

	free_records(buffer);
	for (int i = 0; i < nkept; i++)
	{
		kept[i].tuple = heap_copytuple(kept[i].tuple);
		buffer->records[buffer->nrecords++] = kept[i];
		buffer->bytes += space_for(kept[i].tuple);
	}
	buffer->condensed_bytes = buffer->bytes;
	MemoryContextDelete(scratch);
}

void
hm_buffer_shrink(HmBuffering *buffering, HmRecordBuffer *buffer)
{
	if (buffer->nrecords < 2)
		return;
	if (buffering->condense)
		condense_records(buffering, buffer);
	else if (buffering->precombine)
		drop_needless_records(buffering, buffer);
}

/*
 * Append the records in memory to the buffer's tuplestore, creating it if need be, and free them.
 */
static void
move_to_file(HmBuffering *buffering, HmRecordBuffer *buffer)
{
	if (buffer->file == NULL)
		buffer->file = tuplestore_begin_heap(false, false, CHUNK_KILOBYTES);

	for (int i = 0; i < buffer->nrecords; i++)
	{
		HeapTuple tuple = buffer->records[i].tuple;
		bytea *bytes = cstring_to_text_with_len((char *) tuple->t_data, (int) tuple->t_len);
		Datum values[FILE_COLUMNS] = {0};
		bool nulls[FILE_COLUMNS] = {0};

		values[FILE_IS_DELETE] = BoolGetDatum(buffer->records[i].is_delete);
		values[FILE_TUPLE] = PointerGetDatum(bytes);
		values[FILE_POSITION] = Int64GetDatum(tuplestore_tuple_count(buffer->file));
		if (buffering->arrival != InvalidAttrNumber)
			values[FILE_ARRIVAL] = arrival_of(buffering, tuple);
		tuplestore_putvalues(buffer->file, buffering->file_desc, values, nulls);
		pfree(bytes);
	}
	free_records(buffer);
}

/*
 * Make room in a full array: shrink it, and double it if it is still over half full.  Condensing
 * waits until the bytes have doubled, or a growing union would be rebuilt too often.
 */
static void
make_room(HmBuffering *buffering, HmRecordBuffer *buffer)
{
	if (buffer->nrecords >= FEW_RECORDS && buffer->bytes >= 2 * buffer->condensed_bytes)
		hm_buffer_shrink(buffering, buffer);

	if (buffer->capacity == 0)
	{
		buffer->capacity = 2;
		buffer->records = palloc(sizeof(HmRecord) * buffer->capacity);
	}
	else if (buffer->nrecords > buffer->capacity / 2)
	{
		if (buffer->capacity > INT_MAX / 2)
			ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
							errmsg("too many records of one key to hold in memory")));
		buffer->capacity *= 2;
		buffer->records = repalloc_huge(buffer->records, sizeof(HmRecord) * buffer->capacity);
	}
}

void
hm_buffer_add(HmBuffering *buffering, HmRecordBuffer *buffer, HmRecord record)
{
	if (buffer->nrecords == buffer->capacity)
		make_room(buffering, buffer);
	if (buffering->spill && buffer->bytes > (Size) work_mem * 1024)
		move_to_file(buffering, buffer);

	buffer->records[buffer->nrecords++] = record;
	buffer->bytes += space_for(record.tuple);
}

/* Copy a row of the file into a record, in the current memory context. */
static HmRecord
record_in_slot(TupleTableSlot *slot)
{
	bytea *bytes;
	HeapTupleData tuple = {0};
	HeapTuple copy;

	slot_getallattrs(slot);
	bytes = (bytea *) DatumGetPointer(slot->tts_values[FILE_TUPLE]);
	tuple.t_len = VARSIZE_ANY_EXHDR(bytes);

	copy = palloc(HEAPTUPLESIZE + tuple.t_len);
	*copy = tuple;
	copy->t_data = (HeapTupleHeader) ((char *) copy + HEAPTUPLESIZE);
	memcpy(copy->t_data, VARDATA_ANY(bytes), tuple.t_len);
	return (HmRecord){.tuple = copy, .is_delete = DatumGetBool(slot->tts_values[FILE_IS_DELETE])};
}

/* Sort the file's rows by arrival, then by position.  The caller ends the sort. */
static Tuplesortstate *
sort_file(HmBuffering *buffering, Tuplestorestate *file, TupleTableSlot *slot)
{
	Form_pg_attribute arrival = TupleDescAttr(buffering->desc, buffering->arrival - 1);
	AttrNumber columns[] = {FILE_ARRIVAL + 1, FILE_POSITION + 1};
	Oid operators[] = {lookup_type_cache(arrival->atttypid, TYPECACHE_LT_OPR)->lt_opr,
					   lookup_type_cache(INT8OID, TYPECACHE_LT_OPR)->lt_opr};
	Oid collations[] = {arrival->attcollation, InvalidOid};
	bool nulls_first[] = {false, false};
	Tuplesortstate *sort =
		tuplesort_begin_heap(buffering->file_desc, lengthof(columns), columns, operators,
							 collations, nulls_first, work_mem, NULL, TUPLESORT_NONE);

	while (tuplestore_gettupleslot(file, true, false, slot))
		tuplesort_puttupleslot(sort, slot);
	tuplesort_performsort(sort);
	return sort;
}

/* Pass the file's records to 'consume' in arrival order, a chunk at a time to bound memory. */
static void
read_file(HmBuffering *buffering, Tuplestorestate *file, HmRecordConsumer consume, void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = create_scratch();
	TupleTableSlot *slot = MakeSingleTupleTableSlot(buffering->file_desc, &TTSOpsMinimalTuple);
	Tuplesortstate *sort = NULL;
	HmRecord chunk[256];
	int count = 0;
	Size bytes = 0;
	bool more = true;

	tuplestore_rescan(file);
	if (buffering->arrival != InvalidAttrNumber)
		sort = sort_file(buffering, file, slot);

	while (more)
	{
		more = sort != NULL ? tuplesort_gettupleslot(sort, true, false, slot, NULL)
							: tuplestore_gettupleslot(file, true, false, slot);
		MemoryContextSwitchTo(scratch);
		if (more)
		{
			chunk[count] = record_in_slot(slot);
			bytes += chunk[count++].tuple->t_len;
		}
		if (!more || count == lengthof(chunk) || bytes > (Size) CHUNK_KILOBYTES * 1024)
		{
			consume(chunk, count, arg);
			MemoryContextReset(scratch);
			count = 0;
			bytes = 0;
		}
		MemoryContextSwitchTo(caller);
	}

	ExecDropSingleTupleTableSlot(slot);
	if (sort != NULL)
		tuplesort_end(sort);
	MemoryContextDelete(scratch);
}

void
hm_buffer_read(HmBuffering *buffering, HmRecordBuffer *buffer, HmRecordConsumer consume, void *arg)
{
	if (buffer->file != NULL)
	{
		move_to_file(buffering, buffer);
		read_file(buffering, buffer->file, consume, arg);
	}
	else
	{
		sort_in_memory(buffering, buffer);
		consume(buffer->records, buffer->nrecords, arg);
	}
}

void
hm_buffer_clear(HmRecordBuffer *buffer)
{
	free_records(buffer);
	if (buffer->file != NULL)
		tuplestore_end(buffer->file);
	buffer->file = NULL;
}
