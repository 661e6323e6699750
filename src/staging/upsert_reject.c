/*
 * upsert_reject.c
 *	  Writing a batch under on_error = reject.
 *
 * Only a statement can tell whether a record is bad, and it fails as a whole.  So the keys are
 * written in chunks, each in a subtransaction, which halve after a failure and double after a
 * success.  The records of a key that fails by itself are then written in the same way.  A batch
 * without a bad record takes one statement, and the wasted work stays in proportion to the batch.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "staging/upsert.h"
#include "storage/rejected.h"
#include "util/attempt.h"

/* Keys or records to be written in chunks */
typedef struct Items
{
	/* Returns NULL, or the error that rolled the chunk back. */
	ErrorData *(*write)(struct Items *items, int first, int count);
	void (*failed_alone)(struct Items *items, int position, const ErrorData *error);
	HmUpsert *upsert;
	HmSource *source;
} Items;

typedef struct Keys
{
	Items items;
	bool statement_works; /* when it is given no record */
} Keys;

typedef struct Records
{
	Items items;
	const HmRecord *records;
	HeapTuple stored;
	HmUpsertMarks marks;
	HmUpsertAction action; /* of all that were written so far, together */
	bool was_inserted;	   /* the key had no row before the first of them that changed it */
	bool changed;
} Records;

/* Write all the items, in order, passing each that fails by itself to failed_alone(). */
static void
write_in_chunks(Items *items, int total)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge chunk", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int64 size = total;

	for (int done = 0; done < total;)
	{
		int count = (int) Min(size, total - done);
		ErrorData *error = items->write(items, done, count);

		if (error != NULL && count == 1)
			items->failed_alone(items, done, error);
		if (error == NULL || count == 1)
			done += count;
		size = error == NULL ? 2 * (int64) count : Max(count / 2, 1);
		MemoryContextReset(scratch);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/* With an SPI connection of its own, a write that fails leaves no plan behind. */
static void
connect_and_write(void *upsert)
{
	SPI_connect();
	hm_upsert_write(upsert);
	SPI_finish();
}

/* Write some keys as a batch.  An error that is not a record's fault is thrown again. */
static ErrorData *
attempt(const HmUpsert *upsert, HmUpsertKey *keys, int nkeys, HmUpsertMarks *marks)
{
	HmUpsert part = *upsert;
	ErrorData *error;

	part.keys = keys;
	part.nkeys = nkeys;
	part.marks = marks;
	error = hm_attempt(connect_and_write, &part);
	if (error != NULL && !hm_error_rejects_record(error))
		ReThrowError(error);
	return error;
}

/* Work out what became of the key, now that one more write has done 'action' to it. */
static void
add_action(Records *key, HmUpsertAction action)
{
	if (action == HM_UPSERT_IGNORE)
	{
		key->action = key->changed ? key->action : HM_UPSERT_IGNORE;
		return;
	}
	key->was_inserted |= !key->changed && action == HM_UPSERT_INSERT;
	key->changed = true;
	if (action == HM_UPSERT_DELETE)
		key->action = key->was_inserted ? HM_UPSERT_IGNORE : HM_UPSERT_DELETE;
	else
		key->action = key->was_inserted ? HM_UPSERT_INSERT : HM_UPSERT_UPDATE;
}

static ErrorData *
write_records(Items *items, int first, int count)
{
	Records *key = (Records *) items;
	HmUpsertKey part = {.records = {unconstify(HmRecord *, key->records + first), count, count},
						.key = key->records[first].tuple,
						.stored = key->stored};
	ErrorData *error = attempt(items->upsert, &part, 1, &key->marks);

	if (error != NULL)
		return error;
	add_action(key, part.action);
	hm_free_marks(key->marks.before);
	key->marks = (HmUpsertMarks){true, key->marks.after, NIL, key->marks.context};
	return NULL;
}

static void
reject_record(Items *items, int position, const ErrorData *error)
{
	hm_source_reject(items->source, ((Records *) items)->records[position].tuple, error);
}

/* An HmRecordConsumer */
static void
consume_records(const HmRecord *records, int nrecords, void *arg)
{
	Records *key = arg;

	key->records = records;
	write_in_chunks(&key->items, nrecords);
}

/* A key has failed by itself: write its records in chunks, and reject the bad ones. */
static void
split_key(Items *items, int position, const ErrorData *error)
{
	HmUpsertKey *key = &items->upsert->keys[position];
	Records records = {{write_records, reject_record, items->upsert, items->source},
					   .stored = key->stored,
					   .marks.context = CurrentMemoryContext,
					   .action = HM_UPSERT_REJECT};

	if (key->records.file == NULL && key->records.nrecords == 1)
		hm_source_reject(items->source, key->key, error);
	else
		hm_buffer_read(items->upsert->buffering, &key->records, consume_records, &records);
	key->action = records.action;
}

static ErrorData *
write_keys(Items *items, int first, int count)
{
	Keys *keys = (Keys *) items;
	ErrorData *error = attempt(items->upsert, items->upsert->keys + first, count, NULL);

	/* An error that comes without any record, as from a statement trigger, is the call's. */
	if (error != NULL && !keys->statement_works)
	{
		ErrorData *of_statement = attempt(items->upsert, items->upsert->keys, 0, NULL);

		if (of_statement != NULL)
			ReThrowError(of_statement);
		keys->statement_works = true;
	}
	return error;
}

void
hm_upsert_write_or_reject(HmUpsert *upsert, HmSource *source)
{
	Keys keys = {{write_keys, split_key, upsert, source}};

	write_in_chunks(&keys.items, upsert->nkeys);
}
