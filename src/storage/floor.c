/*
 * floor.c
 *	  The "floors" relations.
 *
 * payload: a FloorHeader, then for each column a StoredColumn and, unless it is passed by value,
 * its bytes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "storage/floor.h"
#include "storage/history_log.h"
#include "storage/payload.h"

enum
{
	FLOOR_RELID,
	FLOOR_LOGGED_AT, /* this and the next are of the row, which may repeat an earlier floor */
	FLOOR_XID,
	FLOOR_PAYLOAD,
	FLOOR_COLUMNS
};

typedef struct FloorHeader
{
	TimestampTz sent_at;
	int64 xid;
	HmInstant instant;
} FloorHeader;

typedef struct StoredColumn
{
	Oid type;
	uint32 size; /* 0 if it is passed by value */
	uint64 value;
} StoredColumn;

static HmSideTable
side_table_for(bool logged)
{
	return logged ? HM_FLOORS : HM_UNLOGGED_FLOORS;
}

/* Begin a scan of a table's log.  Returns false, with no scan to end, if it is surely empty. */
static bool
scan_log(HmSideScan *scan, Oid relid, bool logged, Snapshot snapshot)
{
	if (!hm_side_exists(side_table_for(logged)) || !hm_side_may_have(side_table_for(logged), relid))
		return false;
	hm_side_scan(scan, side_table_for(logged), snapshot, 1, (int64[]){relid});
	return true;
}

static Datum
encode(const HmStoredFloor *floor, const FloorHeader *header)
{
	StringInfoData payload;

	initStringInfo(&payload);
	hm_payload_start(&payload);
	hm_payload_put(&payload, header, sizeof(FloorHeader));
	for (int i = 0; i < floor->ncolumns; i++)
	{
		StoredColumn column = {floor->types[i]};
		Datum value = floor->values[i];
		int16 length;
		bool by_value;

		get_typlenbyval(column.type, &length, &by_value);
		if (length == -1)
			value = PointerGetDatum(PG_DETOAST_DATUM(value));
		if (by_value)
			column.value = value;
		else
			column.size = (uint32) datumGetSize(value, false, length);
		hm_payload_put(&payload, &column, sizeof(column));
		if (!by_value)
			hm_payload_put(&payload, DatumGetPointer(value), column.size);
	}
	return hm_payload_finish_plain(&payload);
}

/* Read the scan's current row.  The values point into a copy of its payload. */
static void
decode(const HmSideScan *scan, HmStoredFloor *floor)
{
	HmStore owner = {.relid = hm_side_owner(scan->side_table, scan->values)};
	HmPayloadReader reader;
	const FloorHeader *header;

	hm_payload_open_plain(&reader, hm_side_payload(scan), &owner);
	header = hm_payload_get(&reader, sizeof(FloorHeader));
	*floor =
		(HmStoredFloor){.sent_at = header->sent_at, .xid = header->xid, .instant = header->instant};
	while (floor->ncolumns < INDEX_MAX_KEYS && hm_payload_has_more(&reader))
	{
		const StoredColumn *column = hm_payload_get(&reader, sizeof(StoredColumn));

		floor->types[floor->ncolumns] = column->type;
		floor->values[floor->ncolumns++] =
			column->size == 0 ? (Datum) column->value
							  : PointerGetDatum(hm_payload_get(&reader, column->size));
	}
}

bool
hm_floor_get(Oid relid, bool logged, Snapshot snapshot, HmStoredFloor *floor)
{
	HmSideScan scan;

	floor->ncolumns = 0;
	if (!scan_log(&scan, relid, logged, snapshot))
		return false;
	if (hm_side_previous(&scan))
		decode(&scan, floor);
	hm_side_end(&scan);
	return floor->ncolumns > 0;
}

/*
 * The instant of a transaction's commit, if the history log has it, or else 'before_commit'.  Other
 * tables' commits may fall between the two.
 */
static HmInstant
commit_instant(int64 xid, HmInstant before_commit)
{
	HmLogRow log_row = {.instant = before_commit};
	HmSideScan scan;

	if (hm_is_own_xid(xid))
		return HM_INSTANT_OWN;
	hm_side_scan(&scan, HM_HISTORY_LOG_BY_XID, SnapshotSelf, 1, &xid);
	hm_history_log_next(&scan, &log_row);
	hm_side_end(&scan);
	return log_row.instant;
}

bool
hm_floor_is_after(const HmStoredFloor *floor, HmInstant instant)
{
	return commit_instant(floor->xid, floor->instant) > instant;
}

static bool
row_is_after(const HmSideScan *scan, HmInstant instant)
{
	return commit_instant(DatumGetInt64(scan->values[FLOOR_XID]),
						  DatumGetInt64(scan->values[FLOOR_LOGGED_AT])) > instant;
}

/* Before a row is added, delete those that the table's history, if any, cannot go back to. */
static void
trim_log(Oid relid, bool logged)
{
	HmInstant start = hm_history_start(relid, SnapshotSelf).instant;
	bool needed = start != HM_INSTANT_NONE;
	HmSideScan scan;

	if (!scan_log(&scan, relid, logged, SnapshotSelf))
		return;
	while (hm_side_previous(&scan))
		if (needed)
			needed = row_is_after(&scan, start);
		else
			hm_side_delete(&scan, GetCurrentCommandId(true));
	hm_side_end(&scan);
}

void
hm_floor_put(Oid relid, bool logged, const HmStoredFloor *floor)
{
	int64 xid = hm_own_full_xid();
	HmInstant now = hm_draw_instant();
	FloorHeader header = {floor->sent_at, floor->xid != 0 ? floor->xid : xid,
						  floor->xid != 0 ? floor->instant : now};
	Datum values[FLOOR_COLUMNS] = {[FLOOR_RELID] = Int64GetDatum(relid),
								   [FLOOR_LOGGED_AT] = Int64GetDatum(now),
								   [FLOOR_XID] = Int64GetDatum(xid),
								   [FLOOR_PAYLOAD] = encode(floor, &header)};

	trim_log(relid, logged);
	hm_side_insert(side_table_for(logged), values, NULL, GetCurrentCommandId(true));
}

bool
hm_floor_go_back(Oid relid, bool logged, HmInstant instant)
{
	HmStoredFloor floor = {0};
	bool changed = false;
	bool found = false;
	HmSideScan scan;

	if (!scan_log(&scan, relid, logged, SnapshotSelf))
		return false;
	while (!found && hm_side_previous(&scan))
	{
		decode(&scan, &floor);
		found = !row_is_after(&scan, instant);
		changed |= !found;
	}
	hm_side_end(&scan);

	/* A log can begin with a floor that is older than its row, as after DETACH PARTITION. */
	if (changed && !found && hm_floor_is_after(&floor, instant))
		floor = (HmStoredFloor){0};
	if (changed)
		hm_floor_put(relid, logged, &floor);
	return changed;
}

void
hm_floor_forget(Oid relid)
{
	for (int logged = 0; logged <= 1; logged++)
	{
		HmSideScan scan;

		if (scan_log(&scan, relid, logged, SnapshotSelf))
			hm_side_delete_all(&scan, GetCurrentCommandId(true));
	}
}
