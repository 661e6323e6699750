/*
 * versions.c
 *	  hudimerge.versions()
 */
#include "postgres.h"

#include "access/table.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "api/json_key.h"
#include "api/named_table.h"
#include "api/shown_rows.h"
#include "history/joined_events.h"
#include "history/span.h"
#include "history/versions.h"

/*
 * May the user see the key's rows before and after this version?  Testing the record alone is not
 * enough: a partial record or a delete event may lack the columns by which a policy hides its row.
 */
static bool
concerns_shown_rows(HmShownRows *rows, const HmVersion *version)
{
	if (version->before == NULL && version->after == NULL)
		return !version->is_delete_event || !hm_rows_may_be_hidden(rows);
	return (version->before == NULL || hm_show_row(rows, version->before) != NULL) &&
		   (version->after == NULL || hm_show_row(rows, version->after) != NULL);
}

static void
return_version(ReturnSetInfo *result, HmShownRows *rows, const HmVersion *version, int64 offset)
{
	NullableDatum record = hm_show_as_json(rows, version->record);
	bool has_instant = version->instant != HM_INSTANT_NONE && version->instant != HM_INSTANT_OWN;
	Datum values[] = {Int64GetDatum(has_instant ? version->instant + offset : 0),
					  CStringGetTextDatum(version->action), record.value,
					  BoolGetDatum(version->judgement.won),
					  CStringGetTextDatum(version->judgement.reason)};
	bool isnull[lengthof(values)] = {!has_instant};

	if (!record.isnull && concerns_shown_rows(rows, version))
		tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
}

/* 'leaves' have one key between them. */
static void
return_versions(FunctionCallInfo fcinfo, Relation named, List *leaves, Snapshot snapshot)
{
	HmShownRows *rows = hm_shown_rows(linitial(leaves), named);
	int64 offset = hm_instant_offset();
	Datum key[INDEX_MAX_KEYS];
	ListCell *cell;

	hm_read_json_key(linitial(leaves), PG_GETARG_JSONB_P(1), key);
	foreach (cell, hm_versions(leaves, key, snapshot))
		return_version((ReturnSetInfo *) fcinfo->resultinfo, rows, lfirst(cell), offset);
}

PG_FUNCTION_INFO_V1(hm_sql_versions);

Datum
hm_sql_versions(PG_FUNCTION_ARGS)
{
	Relation rel = hm_open_table_to_read(PG_GETARG_OID(0));
	List *leaves = hm_open_leaves_for_instants(rel, "versions");
	Snapshot snapshot = hm_history_snapshot();
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	if (hm_leaves_share_key(leaves))
		return_versions(fcinfo, rel, leaves, snapshot);
	else
		foreach (cell, leaves)
			return_versions(fcinfo, rel, list_make1(lfirst(cell)), snapshot);
	UnregisterSnapshot(snapshot);
	hm_close_leaves(leaves);
	table_close(rel, NoLock);
	return (Datum) 0;
}
