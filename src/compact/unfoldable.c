/*
 * unfoldable.c
 *	  Sweeping in subtransactions.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "compact/bulk_fold.h"
#include "compact/unfoldable.h"
#include "table/locks.h"
#include "util/attempt.h"

#define MAX_KEYS_AT_ONCE 4096

/* The part of a sweep's memory that is for the keys that wait here */
#define MEMORY_SHARE 8

typedef struct HmCarefulSweep
{
	HmReader *reader;
	HmSweepOptions options;
	MemoryContext context;
	int64 folded;
	HmUnfoldable unfoldable;
	int at_once; /* how many keys the next attempt takes */

	MemoryContext waiting;
	int nkeys;
	HmBulkKey *keys[MAX_KEYS_AT_ONCE];
} HmCarefulSweep;

typedef struct Attempt
{
	HmCarefulSweep *sweep;
	HmBulkKey **keys;
	int count;
	int64 folded;
} Attempt;

bool
hm_may_be_fault_of_key(const ErrorData *error)
{
	/* A system call has failed.  Only the commoner causes have a SQLSTATE of their own. */
	if (error->message_id != NULL && strstr(error->message_id, "%m") != NULL)
		return false;
	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
			return false;
		default:
			return error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE &&
				   error->sqlerrcode != ERRCODE_DATA_CORRUPTED &&
				   error->sqlerrcode != ERRCODE_INDEX_CORRUPTED;
	}
}

bool
hm_failed_before(const HmGroup *group)
{
	return group->nrecords > 0 && (group->records[0].flags & HM_ENTRY_UNFOLDABLE) != 0;
}

static HmCarefulSweep *
begin_careful(HmReader *reader, const HmSweepOptions *options)
{
	HmCarefulSweep *sweep = palloc0(sizeof(HmCarefulSweep));

	Assert(options->before != HM_INSTANT_NONE);
	sweep->reader = reader;
	sweep->options = (HmSweepOptions){.before = options->before,
									  .cid = options->cid,
									  .bytes = options->bytes / 2,
									  .holdup = options->holdup,
									  .carried = options->carried};
	sweep->context = CurrentMemoryContext;
	sweep->at_once = MAX_KEYS_AT_ONCE;
	sweep->waiting = AllocSetContextCreate(CurrentMemoryContext, "hudimerge careful sweep",
										   ALLOCSET_DEFAULT_SIZES);
	return sweep;
}

/* Fold one attempt's keys.  Runs in a subtransaction. */
static void
sweep_keys(void *arg)
{
	Attempt *attempt = arg;
	HmReader *reader = attempt->sweep->reader;
	HmSweep *sweep = hm_sweep_begin(reader, &attempt->sweep->options);

	for (int i = 0; i < attempt->count; i++)
	{
		HmGroup group = {.records = attempt->keys[i]->records,
						 .nrecords = attempt->keys[i]->nrecords,
						 .ndropped = attempt->keys[i]->nomitted,
						 .overflowed = attempt->keys[i]->nomitted > 0};

		hm_key_extract(reader->table->key, &group.records[0].tuple, group.key);
		hm_sweep_add(sweep, &group);
	}
	attempt->folded = hm_sweep_end(sweep);

	/* The rows have this subtransaction's id, by which others tell that they are no change. */
	hm_commits_add_compaction(reader->table->store, attempt->sweep->options.before - 1, 0);
}

/* Flag a key's records as unfoldable and carry them forward.  The first error is kept. */
static void
set_aside(HmCarefulSweep *sweep, HmBulkKey *change, const ErrorData *error)
{
	const HmTable *table = sweep->reader->table;
	Datum key[INDEX_MAX_KEYS];

	hm_key_extract(table->key, &change->records[0].tuple, key);
	if (sweep->unfoldable.message == NULL)
		sweep->unfoldable.message = MemoryContextStrdup(
			sweep->context,
			psprintf("could not fold key %s: %s", hm_key_to_text(table->key, key), error->message));
	sweep->unfoldable.records += Max(hm_bulk_key_count(change), 1);

	for (int i = 0; i < change->nrecords; i++)
		change->records[i].flags |= HM_ENTRY_UNFOLDABLE;
	hm_carry_forward(sweep->reader, &sweep->options, change, key);
}

/*
 * Fold the waiting keys in subtransactions.  An attempt takes a quarter as many keys after an error
 * and twice as many after a success; a key that fails alone is set aside.
 */
static void
sweep_waiting(HmCarefulSweep *sweep)
{
	MemoryContext scratch =
		AllocSetContextCreate(sweep->context, "hudimerge attempt", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (int done = 0; done < sweep->nkeys;)
	{
		Attempt attempt = {sweep, &sweep->keys[done], Min(sweep->at_once, sweep->nkeys - done)};
		ErrorData *error = hm_attempt(sweep_keys, &attempt);

		if (error == NULL)
		{
			sweep->folded += attempt.folded;
			sweep->at_once = Min(sweep->at_once * 2, MAX_KEYS_AT_ONCE);
			done += attempt.count;
		}
		else if (!hm_may_be_fault_of_key(error))
			ReThrowError(error);
		else if (attempt.count == 1)
			set_aside(sweep, sweep->keys[done++], error);
		else
			sweep->at_once = Max(attempt.count / 4, 1);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	MemoryContextReset(sweep->waiting);
	sweep->nkeys = 0;
}

static void
add_carefully(HmCarefulSweep *sweep, const HmGroup *group)
{
	bool alone = hm_failed_before(group);
	MemoryContext caller;
	HmBulkKey *change;

	if (group->nrecords == 0)
		return;
	if (alone && sweep->nkeys > 0)
		sweep_waiting(sweep);

	caller = MemoryContextSwitchTo(sweep->waiting);
	change = hm_bulk_key_create(sweep->reader->table, group, true, sweep->waiting);
	MemoryContextSwitchTo(caller);
	sweep->folded += hm_group_count(group) - hm_bulk_key_count(change);
	sweep->keys[sweep->nkeys++] = change;

	if (alone || sweep->nkeys == MAX_KEYS_AT_ONCE ||
		MemoryContextMemAllocated(sweep->waiting, false) > sweep->options.bytes / MEMORY_SHARE)
		sweep_waiting(sweep);
}

void
hm_heap_sweep_add(HmHeapSweep *sweep, const HmGroup *group)
{
	if (sweep->careful || (sweep->options->before != HM_INSTANT_NONE && hm_failed_before(group)))
	{
		if (sweep->one_by_one == NULL)
			sweep->one_by_one = begin_careful(sweep->reader, sweep->options);
		add_carefully(sweep->one_by_one, group);
		return;
	}
	if (sweep->plain == NULL)
		sweep->plain = hm_sweep_begin(sweep->reader, sweep->options);
	hm_sweep_add(sweep->plain, group);
}

int64
hm_heap_sweep_end(HmHeapSweep *sweep, HmUnfoldable *unfoldable)
{
	HmCarefulSweep *careful = sweep->one_by_one;
	int64 folded = 0;

	if (sweep->plain != NULL)
		folded = hm_sweep_end(sweep->plain);
	else if (sweep->options->holds_gate)
		hm_gate_leave_append_mode(sweep->reader->table->relid);
	if (careful == NULL)
		return folded;
	sweep_waiting(careful);
	MemoryContextDelete(careful->waiting);
	*unfoldable = careful->unfoldable;
	return folded + careful->folded;
}
