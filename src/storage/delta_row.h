/*
 * delta_row.h
 *	  The columns and tags of the "delta" relation, for the files of this folder that share it.
 *
 * Under a table's store id, a tag is one of:
 *
 *	0						the progress row, in epoch 0
 *	1 .. 2^61				a run's id, in epoch 0
 *	HM_DIRECTORY_TAG + e	the progress row or a run of epoch e, whose id is in the step column
 *	... + HM_BOTTOM_BIT		a bottom run of epoch e
 *	HM_LOOSE_TAG + e + h	a loose entry of epoch e, with bits h of its key's hash
 *	2^62 + h				a loose entry of epoch 0
 *
 * Epoch 0 has what release 1.0 wrote.  The later ones lie in what that release takes for its
 * directory, so it reports their format instead of missing their rows.
 *
 * Under the table's upkeep id, which all its generations share:
 *
 *	HM_ADDED_COLUMNS_TAG	the values of added columns, from before a rewrite
 *	1 .. 2^59				a version of the list of epochs
 *	HM_MOVED_TAG			where a rewrite of the table put the runs
 *	HM_MOVED_TAG + x + n	the nth private epoch of transaction x
 *	HM_RETIRED_TAG + i		the pages of a run that was deleted at instant i
 *	2^62 + h				a key lock
 */
#ifndef HM_DELTA_ROW_H
#define HM_DELTA_ROW_H

#include "utils/timestamp.h"

#include "storage/commits.h"
#include "storage/side_table.h"

enum
{
	DELTA_STORE,
	DELTA_TAG,
	DELTA_XID,
	DELTA_INSTANT,
	DELTA_STEP,
	DELTA_SENT_AT,
	DELTA_WRITTEN_AT,
	DELTA_PAYLOAD,
	DELTA_COLUMNS
};

#define HM_ADDED_COLUMNS_TAG 0
#define HM_MOVED_TAG (INT64CONST(1) << 59)
#define HM_RETIRED_TAG (INT64CONST(1) << 60)
#define HM_DIRECTORY_TAG (INT64CONST(1) << 61)
#define HM_HASHED_TAG (INT64CONST(1) << 62)

#define HM_BOTTOM_BIT 1
#define HM_TAG_HASH_BITS 26

/* The epochs above this are private. */
#define HM_MAX_EPOCH ((int64) PG_UINT32_MAX)

typedef struct HmTagRange
{
	int64 low;
	int64 high;
} HmTagRange;

/*
 * The store id of the table's rows that belong to no generation: that of a generation which is
 * never reached.
 */
static inline int64
hm_upkeep_id(Oid relid)
{
	return (int64) ((uint64) relid << 32 | PG_UINT32_MAX);
}

/* The tags of an epoch's loose entries, or of its directory */
static inline HmTagRange
hm_tags_of_epoch(int64 epoch, bool loose)
{
	int64 low = (loose ? HM_LOOSE_TAG : HM_DIRECTORY_TAG) + (epoch << HM_TAG_HASH_BITS);

	if (epoch == 0)
		return loose ? (HmTagRange){HM_HASHED_TAG, PG_INT64_MAX}
					 : (HmTagRange){0, HM_DIRECTORY_TAG - 1};
	return (HmTagRange){low, low + (1 << HM_TAG_HASH_BITS) - 1};
}

static inline int64
hm_tag_of_hash(int64 epoch, uint64 hash)
{
	return hm_tags_of_epoch(epoch, true).low +
		   (int64) (hash >> (epoch == 0 ? 2 : 64 - HM_TAG_HASH_BITS));
}

static inline int64
hm_epoch_of_tag(int64 tag)
{
	if (tag < HM_DIRECTORY_TAG || tag >= HM_HASHED_TAG)
		return 0;
	return (tag - (tag >= HM_LOOSE_TAG ? HM_LOOSE_TAG : HM_DIRECTORY_TAG)) >> HM_TAG_HASH_BITS;
}

static inline int64
hm_delta_column(const HmSideScan *scan, int column)
{
	return DatumGetInt64(scan->values[column]);
}

typedef struct HmDeltaRow
{
	int64 store;
	int64 tag;
	HmInstant instant;
	int64 step;
	TimestampTz sent_at;
	Datum payload;
} HmDeltaRow;

static inline ItemPointerData
hm_delta_insert(const HmDeltaRow *row, CommandId cid)
{
	Datum values[DELTA_COLUMNS] = {[DELTA_STORE] = Int64GetDatum(row->store),
								   [DELTA_TAG] = Int64GetDatum(row->tag),
								   [DELTA_XID] = Int64GetDatum(hm_own_full_xid()),
								   [DELTA_INSTANT] = Int64GetDatum(row->instant),
								   [DELTA_STEP] = Int64GetDatum(row->step),
								   [DELTA_SENT_AT] = TimestampTzGetDatum(row->sent_at),
								   [DELTA_WRITTEN_AT] = TimestampTzGetDatum(GetCurrentTimestamp()),
								   [DELTA_PAYLOAD] = row->payload};

	return hm_side_insert(HM_DELTA, values, NULL, cid);
}

/* Scan the rows under the table's upkeep id whose tags are in [low, high]. */
static inline void
hm_scan_upkeep(HmSideScan *scan, Oid relid, Snapshot snapshot, int64 low, int64 high)
{
	hm_side_scan_range(scan, HM_DELTA, snapshot, 1, (int64[]){hm_upkeep_id(relid)}, low, high);
}

/*
 * Scan the table's retired runs, in the order of their retirement.  Such a row has the run's id as
 * its instant, its count of pages as its step, and its extents as its payload.
 */
static inline void
hm_scan_retired(HmSideScan *scan, const HmStore *store, Snapshot snapshot)
{
	hm_scan_upkeep(scan, store->relid, snapshot, HM_RETIRED_TAG, HM_DIRECTORY_TAG);
}

#endif
