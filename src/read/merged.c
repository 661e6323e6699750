/*
 * merged.c
 *	  Merging one key for a reader.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "read/bottom.h"
#include "read/merged.h"
#include "read/serializable.h"
#include "storage/marks.h"
#include "storage/virtual_tid.h"

/* A walk copies each leaf that it comes to, which does not pay for a few keys. */
#define PROBES_BEFORE_WALK 32

bool
hm_reader_may_have_marks(const HmReader *reader)
{
	return hm_table_may_have_marks(reader->table) &&
		   hm_marks_exist(reader->table->relid, true, reader->snapshot);
}

/*
 * Return a registered snapshot for reading the marks of a key whose row this transaction has
 * written, or NULL to use SnapshotSelf.  It must see marks that a compaction wrote after the
 * reader's snapshot, since our row was built on them.  It must not see those that our later
 * commands wrote, as they can under an open cursor.
 */
static Snapshot
snapshot_for_own_marks(const HmReader *reader)
{
	Snapshot snapshot;

	if (IsInParallelMode() || reader->snapshot->curcid == InvalidCommandId)
		return NULL;
	snapshot = hm_latest_snapshot();
	snapshot->curcid = reader->snapshot->curcid;
	return snapshot;
}

void
hm_merge_group(const HmReader *reader, const HmGroup *group, HeapTuple base, bool may_have_marks,
			   bool all_marks, HmKeyState *state)
{
	HmKeyInput input = {group->key,
						base,
						group->records,
						group->nrecords,
						.marks_under = may_have_marks ? reader->snapshot : NULL,
						.all_marks = all_marks,
						.reread = group->overflowed ? unconstify(HmReader *, reader) : NULL};
	Snapshot registered = NULL;
	HmOutcome outcome;

	hm_note_read_of_key(reader, group->key);
	if (hm_group_has_own_barrier(group) && (all_marks || hm_table_may_have_marks(reader->table)))
	{
		registered = snapshot_for_own_marks(reader);
		input.marks_under = registered != NULL ? registered : SnapshotSelf;
	}
	hm_decide_outcome(reader->table, &input, &outcome);
	*state = outcome.state;
	if (registered != NULL)
		UnregisterSnapshot(registered);
}

void
hm_key_reader_begin(HmKeyReader *keys, HmReader *reader, bool many)
{
	const HmTable *table = reader->table;

	keys->reader = reader;
	keys->may_have_marks = many ? hm_reader_may_have_marks(reader) : hm_table_may_have_marks(table);
	keys->on_stale_version = NULL;
	keys->probes = 0;
	keys->walk = (HmKeyWalk){CurrentMemoryContext};
	hm_probe_begin(&keys->probe, reader->rel, table, reader->snapshot);
}

/*
 * Set keys->base by looking at every version of the key, where an ordinary probe would stop at the
 * first visible version of a HOT chain.  With 'own', take the one that this transaction wrote, if
 * any, and report the other visible ones as stale.
 *
 * Serializable transactions come here too, because this takes no predicate lock on the index leaf,
 * which would cover other keys as well.
 */
static void
search_versions(HmKeyReader *keys, const Datum *key, bool own)
{
	HmReader *reader = keys->reader;
	HmProbe probe;

	keys->base = NULL;
	hm_probe_begin(&probe, reader->rel, reader->table, SnapshotAny);
	for (HeapTuple version = hm_probe_first(&probe, key); version; version = hm_probe_next(&probe))
	{
		if (!hm_probe_sees(&probe, reader->snapshot))
			continue;
		if (!own || hm_own_command(version) != InvalidCommandId)
		{
			keys->base = heap_copytuple(version);
			keys->base_root = probe.root;
			continue;
		}
		keys->met_stale_version = true;
		if (keys->on_stale_version != NULL)
			keys->on_stale_version(keys->arg, &probe.root, &version->t_self);
	}
	hm_probe_end(&probe);
}

/* Set keys->base to the one version that the snapshot sees. */
static void
find_base(HmKeyReader *keys, const Datum *key)
{
	HmReader *reader = keys->reader;

	if (keys->probes < PROBES_BEFORE_WALK)
		keys->probes++;
	else if (hm_key_walk_to(&keys->walk, reader->rel, keys->probe.index, reader->table,
							reader->snapshot, key))
	{
		keys->base = NULL;
		for (int i = 0; i < keys->walk.count && keys->base == NULL; i++)
		{
			ItemPointerData tid = keys->base_root = keys->walk.tids[i];

			keys->base = hm_probe_fetch(&keys->probe, &tid);
		}
		return;
	}
	keys->base = hm_probe_first(&keys->probe, key);
	keys->base_root = keys->probe.root;
}

void
hm_key_reader_find(HmKeyReader *keys, const HmGroup *group)
{
	keys->met_stale_version = false;
	if (hm_group_has_state(group))
		keys->base = NULL;
	else if (hm_group_has_own_barrier(group) || IsolationIsSerializable())
		search_versions(keys, group->key, hm_group_has_own_barrier(group));
	else
		find_base(keys, group->key);
}

void
hm_key_reader_merge(HmKeyReader *keys, const HmGroup *group, bool all_marks, HmKeyState *state)
{
	hm_key_reader_find(keys, group);
	hm_merge_group(keys->reader, group, keys->base, keys->may_have_marks, all_marks, state);
	hm_reader_count_merge(keys->reader, group, keys->base != NULL && state->row != keys->base);
}

void
hm_key_reader_end(HmKeyReader *keys)
{
	hm_probe_end(&keys->probe);
	hm_key_walk_end(&keys->walk);
}

void
hm_name_merged_row(HeapTuple copy, const HmEntry *entry)
{
	HeapTupleHeader header = copy->t_data;

	header->t_infomask = (header->t_infomask & ~HEAP_XACT_MASK) | HEAP_XMAX_INVALID;
	header->t_infomask2 &= ~HEAP2_XACT_MASK;
	HeapTupleHeaderSetXmin(header, entry->xmin);
	HeapTupleHeaderSetXmax(header, InvalidTransactionId);
	HeapTupleHeaderSetCmin(header, entry->cmin != InvalidCommandId ? entry->cmin : FirstCommandId);
	header->t_ctid = copy->t_self = entry->tuple.t_self;
}

void
hm_add_merged_row(HmRowStore *rows, HeapTuple row, const HmGroup *group)
{
	const HmEntry *entry = hm_entry_of_row(group, row);
	HeapTupleData named = *row;

	named.t_self = entry->tuple.t_self;
	named.t_data = hm_row_store_add(rows, &named);
	hm_name_merged_row(&named, entry);
}

HeapTuple
hm_merged_row_of_group(HmReader *reader, const HmGroup *group, HeapTuple *base)
{
	HmKeyReader keys;
	HmKeyState state;
	HeapTuple row = NULL;

	hm_key_reader_begin(&keys, reader, false);
	hm_key_reader_merge(&keys, group, false, &state);
	if (state.row != NULL)
	{
		row = heap_copytuple(state.row);
		row->t_tableOid = reader->table->relid;
		if (!hm_base_row_stands(&keys, &state))
			hm_name_merged_row(row, hm_entry_of_row(group, state.row));
	}
	if (base != NULL)
		*base = heap_copytuple(keys.base);
	hm_key_reader_end(&keys);
	return row;
}

HeapTuple
hm_merged_row(HmReader *reader, const Datum *key)
{
	HmGroup group;

	hm_reader_lookup_to_merge(reader, key, &group);
	return hm_merged_row_of_group(reader, &group, NULL);
}

HeapTuple
hm_merged_row_under(Relation rel, const Datum *key, Snapshot snapshot)
{
	HmReader reader;
	HeapTuple row;

	if (!hm_reader_open(&reader, rel, snapshot))
		return NULL;
	row = hm_merged_row(&reader, key);
	hm_reader_close(&reader);
	return row;
}

HeapTuple
hm_record_at(const HmTable *table, ItemPointer tid)
{
	HeapTuple tuple = NULL;
	ItemPointerData row;
	HmDeltaScan scan;

	if (hm_tid_kind(tid) == HM_TID_IN_RUN)
		return (tuple = hm_bottom_recall(table, tid)) != NULL
				   ? tuple
				   : hm_run_fetch_tuple(table->store, tid);
	if (hm_tid_kind(tid) != HM_TID_LOOSE || hm_tid_locate_record(tid, &row) != 0)
		return NULL;

	if (hm_delta_fetch_loose(&scan, table->store, SnapshotAny, &row))
	{
		HmEntry entry;
		void *memory = hm_delta_read_tuple(&scan, &entry);

		tuple = heap_copytuple(&entry.tuple);
		pfree(memory);
	}
	hm_delta_end(&scan);
	return tuple;
}
