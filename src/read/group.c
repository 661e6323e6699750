/*
 * group.c
 *	  Gathering one key's entries.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "read/group.h"

/* A group is thinned whenever it has doubled, and grown by this part of work_mem. */
#define THINNING_SHARE 4

static void
release(HmEntry *entry)
{
	if (entry->is_copy)
		pfree(entry->tuple.t_data);
	entry->is_copy = false;
}

static void
start(HmGroup *group)
{
	group->nentries = 0;
	group->bytes = group->bytes_kept = 0;
	group->knows_barrier = group->overflowed = false;
	group->dropped = (HmTally){0};
	group->ndropped = 0;
}

void
hm_group_reset(HmGroup *group)
{
	for (int i = 0; i < group->nentries; i++)
		release(&group->entries[i]);
	start(group);
}

void
hm_group_add(HmGroup *group, const HmEntry *entry)
{
	if (group->capacity == 0)
		group->entries = palloc((group->capacity = 4) * sizeof(HmEntry));
	else if (group->nentries == group->capacity)
		group->entries = repalloc_huge(group->entries, sizeof(HmEntry) * (group->capacity *= 2));
	group->entries[group->nentries++] = *entry;
	group->bytes += sizeof(HmEntry) + entry->tuple.t_len;
}

static void
copy_tuple(HmEntry *entry)
{
	if (!entry->is_copy)
		entry->tuple.t_data =
			memcpy(palloc(entry->tuple.t_len), entry->tuple.t_data, entry->tuple.t_len);
	entry->is_copy = true;
}

void
hm_group_add_copy(HmGroup *group, const HmEntry *entry)
{
	hm_group_add(group, entry);
	copy_tuple(&group->entries[group->nentries - 1]);
}

#define ST_SORT sort_by_arrival
#define ST_ELEMENT_TYPE HmEntry
#define ST_COMPARE(a, b) hm_arrival_compare(&(a)->arrival, &(b)->arrival)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

void
hm_group_finish(HmGroup *group, const HmReader *reader)
{
	const HmManifest *manifest = reader->manifest;
	int first = 0;

	if (group->nentries > 0 && hm_reader_has_folded(reader, group->key))
	{
		int kept = 0;

		for (int i = 0; i < group->nentries; i++)
			if (!hm_round_covers(manifest, &group->entries[i]))
				group->entries[kept++] = group->entries[i];
			else
				release(&group->entries[i]);
		group->nentries = kept;
	}
	if (group->nentries > 1)
		sort_by_arrival(group->entries, group->nentries);

	group->barrier = NULL;
	for (int i = 0; i < group->nentries; i++)
	{
		if (group->entries[i].flags & HM_ENTRY_BARRIER)
			group->barrier = &group->entries[i];
		if (group->entries[i].flags & (HM_ENTRY_BARRIER | HM_ENTRY_STATE))
			first = i + !hm_entry_is_state(&group->entries[i]);
	}
	group->nrecords = group->nentries - first;
	group->records = group->nrecords > 0 ? &group->entries[first] : NULL;
}

static void
precombine(HmGroup *group, const HmTable *table, bool keep_newest)
{
	MemoryContext caller;
	HmRecord *records;
	HmEntry newest;
	HmTally dropped = {0};
	int count;
	int kept = 0;

	if (group->nrecords < 2 + keep_newest || hm_table_keeps_history(table))
		return;
	newest = group->records[group->nrecords - 1];
	caller = MemoryContextSwitchTo(AllocSetContextCreate(
		CurrentMemoryContext, "hudimerge precombine", ALLOCSET_DEFAULT_SIZES));
	records = palloc_extended(group->nrecords * sizeof(HmRecord), MCXT_ALLOC_HUGE);
	for (int i = 0; i < group->nrecords; i++)
		records[i] =
			(HmRecord){&group->records[i].tuple, (group->records[i].flags & HM_ENTRY_DELETE) != 0};
	count =
		hm_precombine_and_tally(table->merger, records, group->nrecords - keep_newest, &dropped);

	for (int i = 0; i < group->nrecords; i++)
	{
		if ((kept < count && records[kept].tuple == &group->records[i].tuple) ||
			(keep_newest && i == group->nrecords - 1))
			group->records[kept++] = group->records[i];
		else
			release(&group->records[i]);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	Assert(kept > 0);
	group->records[kept - 1].xmin = newest.xmin;
	group->ndropped += group->nrecords - kept;
	group->nentries -= group->nrecords - kept;
	group->nrecords = kept;
	for (int verdict = 0; verdict < HM_NUM_VERDICTS; verdict++)
		group->dropped.records[verdict] += dropped.records[verdict];
}

void
hm_group_precombine(HmGroup *group, const HmTable *table, bool keep_newest)
{
	int left_alone = hm_group_left_alone(group, table);

	if (group->nrecords == 0)
		return;
	group->records += left_alone;
	group->nrecords -= left_alone;
	precombine(group, table, keep_newest);
	group->records -= left_alone;
	group->nrecords += left_alone;
}

static void
note_barrier(HmEntry *entry, void *last)
{
	if ((entry->flags & HM_ENTRY_BARRIER) && hm_arrival_compare(&entry->arrival, last) > 0)
		*(HmArrival *) last = entry->arrival;
}

/* The place of the newest entry that another transaction wrote, or -1.  They are sorted. */
static int
last_committed(const HmGroup *group)
{
	int i = group->nentries - 1;

	while (i >= 0 && hm_entry_is_own(&group->entries[i]))
		i--;
	return i;
}

/* Records can be combined only across no barrier, and the key's last may be still to come. */
static void
drop_before_last_barrier(HmGroup *group, HmReader *reader)
{
	int committed = last_committed(group);
	int kept = 0;

	if (!group->knows_barrier)
	{
		group->last_barrier = (HmArrival){HM_INSTANT_NONE};
		hm_reader_visit_key(reader, group->key, true, note_barrier, &group->last_barrier);
		group->knows_barrier = true;
	}
	for (int i = 0; i < group->nentries; i++)
	{
		if (hm_arrival_compare(&group->entries[i].arrival, &group->last_barrier) >= 0 ||
			(i == committed && group->last_barrier.instant == HM_INSTANT_OWN))
			group->entries[kept++] = group->entries[i];
		else
			release(&group->entries[i]);
	}
	group->nentries = kept;
}

static Size
thinning_bytes(void)
{
	return (Size) work_mem * 1024 / THINNING_SHARE;
}

static Size
size_of_entries(const HmGroup *group)
{
	Size bytes = 0;

	for (int i = 0; i < group->nentries; i++)
		bytes += sizeof(HmEntry) + group->entries[i].tuple.t_len;
	return bytes;
}

/*
 * Keep only a finished group's state and newest record.  All will be judged when they are reread.
 */
static void
overflow(HmGroup *group)
{
	int first = hm_group_has_state(group);
	int omitted = Max(group->nrecords - first - 1, 0);

	for (int i = 0; i < omitted; i++)
		release(&group->records[first + i]);
	if (omitted > 0)
		group->records[first] = group->records[first + omitted];
	group->nentries -= omitted;
	group->ndropped += omitted;
	group->dropped = (HmTally){0};
	group->overflowed = true;
}

/*
 * A writer asks of a group whether other transactions see the key as pending, to know if it needs a
 * key lock and a barrier.  So this transaction's entries never displace all the committed ones.
 */
bool
hm_group_thin(HmGroup *group, HmReader *reader)
{
	if (likely(group->bytes < 2 * group->bytes_kept + thinning_bytes()) ||
		hm_table_keeps_history(reader->table))
		return false;
	hm_group_finish(group, reader);
	drop_before_last_barrier(group, reader);
	hm_group_finish(group, reader);
	if (group->nrecords > 0 && !hm_entry_is_own(&group->records[0]) &&
		hm_entry_is_own(&group->records[group->nrecords - 1]))
	{
		group->records++;
		group->nrecords--;
	}
	if (!group->overflowed)
		hm_group_precombine(group, reader->table, true);
	if (group->overflowed || (group->may_overflow && group->nrecords > 2 &&
							  size_of_entries(group) > thinning_bytes() / 2))
		overflow(group);
	for (int i = 0; i < group->nentries; i++)
		copy_tuple(&group->entries[i]);
	group->bytes = group->bytes_kept = size_of_entries(group);
	return true;
}

void
hm_group_of_state(HmGroup *group, HmEntry *state)
{
	start(group);
	group->entries = group->records = state;
	group->nentries = group->nrecords = 1;
	group->barrier = NULL;
}

typedef struct Lookup
{
	HmReader *reader;
	HmGroup *group;
} Lookup;

static void
gather(HmEntry *entry, void *arg)
{
	Lookup *lookup = arg;

	hm_group_add_copy(lookup->group, entry);
	hm_group_thin(lookup->group, lookup->reader);
}

static void
look_up(HmReader *reader, const Datum *key, HmGroup *group, bool may_overflow)
{
	memcpy(group->key, key, reader->table->key->ncolumns * sizeof(Datum));
	group->capacity = 0;
	group->may_overflow = may_overflow;
	start(group);
	hm_reader_visit_key(reader, key, false, gather, &(Lookup){reader, group});
	hm_group_finish(group, reader);
}

void
hm_reader_lookup(HmReader *reader, const Datum *key, HmGroup *group)
{
	look_up(reader, key, group, false);
}

void
hm_reader_lookup_to_merge(HmReader *reader, const Datum *key, HmGroup *group)
{
	look_up(reader, key, group, true);
}

typedef struct Rereading
{
	HmArrival last_barrier;
	const HmManifest *folded_by; /* NULL unless its round has gone past the key */
	HmInstant stored_before;
	HmSort *sort; /* of the arrival's instant and step, and a bytea with the entry and its tuple */
} Rereading;

static void
sort_if_pending(HmEntry *entry, void *arg)
{
	Rereading *rereading = arg;
	bytea *packed;

	if (hm_arrival_compare(&entry->arrival, &rereading->last_barrier) <= 0 ||
		hm_entry_is_state(entry) ||
		(rereading->folded_by != NULL && hm_round_covers(rereading->folded_by, entry)) ||
		(rereading->stored_before != HM_INSTANT_NONE &&
		 entry->stored_at >= rereading->stored_before))
		return;
	packed = hm_entry_pack(entry);
	hm_sort_put(rereading->sort,
				(Datum[]){Int64GetDatum(entry->arrival.instant), Int64GetDatum(entry->arrival.step),
						  PointerGetDatum(packed)},
				NULL);
	pfree(packed);
}

void
hm_visit_pending(HmReader *reader, const Datum *key, HmInstant before, HmEntryVisitor visit,
				 void *arg)
{
	Rereading rereading = {
		.folded_by = hm_reader_has_folded(reader, key) ? reader->manifest : NULL,
		.stored_before = before,
		.sort = hm_sort_begin(hm_sort_desc(NULL, 3, (Oid[]){INT8OID, INT8OID, BYTEAOID}), 2,
							  work_mem / 2)};
	TupleTableSlot *row;

	hm_reader_visit_key(reader, key, true, note_barrier, &rereading.last_barrier);
	hm_reader_visit_key(reader, key, false, sort_if_pending, &rereading);
	while ((row = hm_sort_next(rereading.sort)) != NULL)
	{
		HmEntry *entry = hm_entry_unpack(row->tts_values[2]);

		CHECK_FOR_INTERRUPTS();
		visit(entry, arg);
		pfree(entry);
	}
	hm_sort_end(rereading.sort);
}

bytea *
hm_entry_pack(const HmEntry *entry)
{
	Size size = VARHDRSZ + MAXALIGN(sizeof(HmEntry)) + entry->tuple.t_len;
	bytea *packed = palloc0(size);

	SET_VARSIZE(packed, size);
	memcpy(VARDATA(packed), entry, sizeof(HmEntry));
	memcpy(VARDATA(packed) + MAXALIGN(sizeof(HmEntry)), entry->tuple.t_data, entry->tuple.t_len);
	return packed;
}

HmEntry *
hm_entry_unpack(Datum packed)
{
	Size size = VARSIZE_ANY_EXHDR(DatumGetPointer(packed));
	HmEntry *entry = memcpy(palloc(size), VARDATA_ANY(DatumGetPointer(packed)), size);

	entry->tuple.t_data = (HeapTupleHeader) ((char *) entry + MAXALIGN(sizeof(HmEntry)));
	return entry;
}
