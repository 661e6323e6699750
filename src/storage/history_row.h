/*
 * history_row.h
 *	  A row of the "history" side table, for the files that implement history.h.
 */
#ifndef HM_HISTORY_ROW_H
#define HM_HISTORY_ROW_H

#include "storage/commits.h"
#include "storage/side_table.h"

enum
{
	HISTORY_RELID,
	HISTORY_LAST_INSTANT, /* or one of the two tags below */
	HISTORY_XID,
	HISTORY_FIRST_INSTANT,
	HISTORY_FILTER,
	HISTORY_PAYLOAD,
	HISTORY_COLUMNS
};

/* Values of last_instant that tag a block under a transaction id, and the row of defaults */
#define UNDER_XID HM_INSTANT_NONE
#define DEFAULTS (HM_INSTANT_NONE - 1)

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

#endif
