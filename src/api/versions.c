/*
 * versions.c
 *	  hudimerge.versions()
 */
#include "postgres.h"

#include "access/table.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "api/json_row.h"
#include "api/named_table.h"
#include "api/shown_rows.h"
#include "history/span.h"
#include "history/versions.h"
#include "table/cache.h"

/* Read the table's key columns from a JSON object.  Raises an error if one is missing. */
static void
read_key(Relation rel, Jsonb *object, Datum *key)
{
	const HmTable *table = hm_table_get(rel);
	TupleTableSlot *slot;
	List *columns = NIL;

	if (!hm_table_has_key(table))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("table \"%s\" has no primary key", RelationGetRelationName(rel))));
	for (int i = 0; i < table->key->ncolumns; i++)
		columns = lappend_int(columns, table->key->columns[i].attnum);
	slot = MakeSingleTupleTableSlot(table->rule->desc, &TTSOpsVirtual);
	hm_read_json_row(rel, columns, object, "key", slot);
	for (int i = 0; i < table->key->ncolumns; i++)
		key[i] = slot->tts_values[table->key->columns[i].attnum - 1];
}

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

PG_FUNCTION_INFO_V1(hm_sql_versions);

Datum
hm_sql_versions(PG_FUNCTION_ARGS)
{
	Relation rel = hm_open_table_to_read(PG_GETARG_OID(0));
	List *leaves = hm_open_leaves(rel, AccessShareLock);
	Snapshot snapshot = hm_history_snapshot();
	int64 offset = hm_instant_offset();
	ListCell *leaf;

	InitMaterializedSRF(fcinfo, 0);
	foreach (leaf, leaves)
	{
		HmShownRows *rows = hm_shown_rows(lfirst(leaf), rel);
		Datum key[INDEX_MAX_KEYS];
		ListCell *version;

		read_key(lfirst(leaf), PG_GETARG_JSONB_P(1), key);
		foreach (version, hm_versions(lfirst(leaf), key, snapshot))
			return_version((ReturnSetInfo *) fcinfo->resultinfo, rows, lfirst(version), offset);
	}
	UnregisterSnapshot(snapshot);
	hm_close_leaves(leaves);
	table_close(rel, NoLock);
	return (Datum) 0;
}
