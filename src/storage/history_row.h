/*
 * history_row.h
 *	  A row of the "history" side table, for the files that implement history.h.
 */
#ifndef HM_HISTORY_ROW_H
#define HM_HISTORY_ROW_H

#include "common/hashfn.h"

#include "storage/commits.h"
#include "storage/filter.h"
#include "storage/payload.h"
#include "storage/side_table.h"

enum
{
	HISTORY_RELID,
	HISTORY_LAST_INSTANT, /* or one of the tags below */
	HISTORY_XID,
	HISTORY_FIRST_INSTANT, /* or key_tag() */
	HISTORY_FILTER,
	HISTORY_PAYLOAD,
	HISTORY_COLUMNS
};

/*
 * Values of last_instant that tag a block under a transaction id, the row of defaults, and a block
 * under a transaction id whose keys all have one hash.  A statement writes one of those for each
 * row, so they are also found by that hash.  Release 1.0 has no index for it, and no such blocks.
 */
#define UNDER_XID HM_INSTANT_NONE
#define DEFAULTS (HM_INSTANT_NONE - 1)
#define OF_ONE_KEY (HM_INSTANT_NONE - 2)

static inline bool
is_under_xid(int64 last_instant)
{
	return last_instant == UNDER_XID || last_instant == OF_ONE_KEY;
}

/* The first_instant of a block that is OF_ONE_KEY.  It is below every instant, and is stored. */
static inline int64
key_tag(Oid relid, uint64 hash)
{
	return -1 - (int64) (hash_combine64(hash, relid) >> 1);
}

static inline bytea *
pack_filter(const uint64 *filter, uint32 nwords)
{
	bytea *packed = palloc(VARHDRSZ + nwords * sizeof(uint64));

	SET_VARSIZE(packed, VARHDRSZ + nwords * sizeof(uint64));
	memcpy(VARDATA(packed), filter, nwords * sizeof(uint64));
	return packed;
}

static inline void
scan_tag(HmSideScan *scan, Oid relid, int64 tag, int64 xid, Snapshot snapshot)
{
	hm_side_scan(scan, HM_HISTORY, snapshot, 3, (int64[]){relid, tag, xid});
}

/* Scan the blocks whose last instant is in (after, until].  Tagged rows are never among them. */
static inline void
scan_instants(HmSideScan *scan, Oid relid, HmInstant after, HmInstant until, Snapshot snapshot)
{
	hm_side_scan_range(scan, HM_HISTORY, snapshot, 1, (int64[]){relid},
					   Max(after, HM_INSTANT_NONE) + 1, until);
}

/* Test the current block's filter.  It is copied first, since a stored bytea may be unaligned. */
static inline bool
may_have_key(const HmStore *store, const HmSideScan *scan, const uint64 *hashes, int64 nhashes)
{
	bytea *packed = DatumGetByteaPP(scan->values[HISTORY_FILTER]);
	Size size = VARSIZE_ANY_EXHDR(packed);
	uint64 *filter;

	if (size < sizeof(uint64))
		hm_report_damage(store, "A block of its history has no filter.");
	filter = memcpy(palloc(size), VARDATA_ANY(packed), size);
	for (int64 i = 0; i < nhashes; i++)
		if (hm_filter_has(filter, size / sizeof(uint64), hashes[i]))
			return true;
	return false;
}

#endif
