/*
 * history_rewrite.c
 *	  Replacing and deleting blocks of events.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "storage/history.h"
#include "storage/history_row.h"

/* Set a block's filter, with as many words as before, and any tag of its key, from its events. */
static void
hash_events(const HmStore *store, HmPayloadReader events, Datum *values)
{
	int64 tag = DatumGetInt64(values[HISTORY_LAST_INSTANT]);
	uint32 nwords =
		Max(VARSIZE_ANY_EXHDR(DatumGetByteaPP(values[HISTORY_FILTER])) / sizeof(uint64), 1);
	uint64 *filter = palloc0(nwords * sizeof(uint64));

	for (int i = 0; tag != DEFAULTS && hm_payload_has_more(&events); i++)
	{
		Datum key[INDEX_MAX_KEYS];
		HmEvent event;
		uint64 hash;

		hm_event_get(&events, store, &event);
		hm_event_key(store, &event, key);
		hash = hm_key_hash(store->key, key);
		hm_filter_add(filter, nwords, hash);
		if (tag != OF_ONE_KEY)
			continue;

		/* Keys that had one hash may have several now. */
		if (i > 0 && DatumGetInt64(values[HISTORY_FIRST_INSTANT]) != key_tag(store->relid, hash))
			tag = UNDER_XID;
		values[HISTORY_LAST_INSTANT] = Int64GetDatum(tag);
		values[HISTORY_FIRST_INSTANT] =
			Int64GetDatum(tag == OF_ONE_KEY ? key_tag(store->relid, hash) : tag);
	}
	values[HISTORY_FILTER] = PointerGetDatum(pack_filter(filter, nwords));
}

/* Is the current block's filter or stamp out of date?  If so and 'mend' is set, replace it. */
static bool
rehash_block(const HmStore *store, HmSideScan *scan, bool mend)
{
	Datum values[HISTORY_COLUMNS];
	HmPayloadReader events;
	StringInfoData payload;

	memcpy(values, scan->values, sizeof(values));
	hm_payload_open(&events, scan->values[HISTORY_PAYLOAD], store, store->key_stamp);
	hash_events(store, events, values);
	if (datum_image_eq(values[HISTORY_FILTER], scan->values[HISTORY_FILTER], false, -1) &&
		DatumGetInt64(values[HISTORY_FIRST_INSTANT]) ==
			DatumGetInt64(scan->values[HISTORY_FIRST_INSTANT]) &&
		hm_payload_has_stamp(PointerGetDatum(events.data), store, store->key_stamp))
		return false;

	if (mend)
	{
		initStringInfo(&payload);
		hm_payload_start(&payload);
		hm_payload_put(&payload, events.next, events.end - events.next);
		values[HISTORY_PAYLOAD] = hm_payload_finish(&payload, store, store->key_stamp);
		hm_side_insert(HM_HISTORY, values, NULL, hm_side_delete(scan, GetCurrentCommandId(true)));
	}
	return true;
}

bool
hm_history_rehash(const HmStore *store, Snapshot snapshot, bool mend)
{
	MemoryContext per_block =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge block", ALLOCSET_DEFAULT_SIZES);
	HmSideScan scan;
	bool found = false;

	hm_side_scan(&scan, HM_HISTORY, snapshot, 1, (int64[]){store->relid});
	while ((mend || !found) && hm_side_next(&scan))
	{
		MemoryContext caller = MemoryContextSwitchTo(per_block);

		CHECK_FOR_INTERRUPTS();
		found |= rehash_block(store, &scan, mend);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_block);
	}
	hm_side_end(&scan);
	MemoryContextDelete(per_block);
	return found;
}

/*
 * If the current block has events of the key, replace it with one that has only the others.  Its
 * range of instants stays as it is.
 */
static bool
erase_in_block(const HmStore *store, HmSideScan *scan, const Datum *erased, uint64 hash)
{
	Datum values[HISTORY_COLUMNS];
	HmPayloadReader events;
	StringInfoData kept;
	bool found = false;
	bool has_others = false;
	CommandId cid;

	if (DatumGetInt64(scan->values[HISTORY_LAST_INSTANT]) == DEFAULTS ||
		!may_have_key(store, scan, &hash, 1))
		return false;

	hm_payload_open(&events, scan->values[HISTORY_PAYLOAD], store, store->key_stamp);
	initStringInfo(&kept);
	hm_payload_start(&kept);
	while (hm_payload_has_more(&events))
	{
		char *start = events.next;
		Datum key[INDEX_MAX_KEYS];
		HmEvent event;

		hm_event_get(&events, store, &event);
		hm_event_key(store, &event, key);
		if (hm_key_compare(store->key, key, erased) == 0)
			found = true;
		else
		{
			hm_payload_put(&kept, start, events.next - start);
			has_others = true;
		}
	}
	if (!found)
		return false;

	memcpy(values, scan->values, sizeof(values));
	values[HISTORY_PAYLOAD] = hm_payload_finish(&kept, store, store->key_stamp);
	hm_payload_open(&events, values[HISTORY_PAYLOAD], store, store->key_stamp);
	hash_events(store, events, values);
	cid = hm_side_delete(scan, GetCurrentCommandId(true));
	if (has_others)
		hm_side_insert(HM_HISTORY, values, NULL, cid);
	return true;
}

bool
hm_history_erase(const HmStore *store, const Datum *key)
{
	Snapshot snapshot = hm_latest_snapshot();
	uint64 hash = hm_key_hash(store->key, key);
	MemoryContext per_block =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge block", ALLOCSET_DEFAULT_SIZES);
	HmSideScan scan;
	bool found = false;

	hm_side_scan(&scan, HM_HISTORY, snapshot, 1, (int64[]){store->relid});
	while (hm_side_next(&scan))
	{
		MemoryContext caller = MemoryContextSwitchTo(per_block);

		CHECK_FOR_INTERRUPTS();
		found |= erase_in_block(store, &scan, key, hash);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_block);
	}
	hm_side_end(&scan);
	MemoryContextDelete(per_block);
	UnregisterSnapshot(snapshot);
	return found;
}

bool
hm_history_has_blocks_until(Oid relid, HmInstant until, Snapshot snapshot)
{
	HmSideScan scan;

	scan_instants(&scan, relid, HM_INSTANT_NONE, until, snapshot);
	return hm_side_any(&scan);
}

void
hm_history_delete_until(Oid relid, HmInstant until, Snapshot snapshot)
{
	HmSideScan scan;

	scan_instants(&scan, relid, HM_INSTANT_NONE, until, snapshot);
	hm_side_delete_all(&scan, GetCurrentCommandId(true));
}

void
hm_history_delete_transaction(Oid relid, int64 xid, Snapshot snapshot)
{
	HmSideScan scan;

	scan_tag(&scan, relid, UNDER_XID, xid, snapshot);
	hm_side_delete_all(&scan, GetCurrentCommandId(true));
	scan_tag(&scan, relid, OF_ONE_KEY, xid, snapshot);
	hm_side_delete_all(&scan, GetCurrentCommandId(true));
}

void
hm_history_forget(Oid relid)
{
	HmSideScan scan;

	hm_side_scan(&scan, HM_HISTORY, SnapshotSelf, 1, (int64[]){relid});
	hm_side_delete_all(&scan, GetCurrentCommandId(true));
}
