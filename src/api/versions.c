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
#include "history/span.h"
#include "history/versions.h"
#include "table/cache.h"

/* A version, and the leaf that it was found in */
typedef struct Found
{
	HmVersion *version;
	HmShownRows *rows;
	int place; /* in the order in which they were found */
} Found;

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

static int
compare_arrival(const ListCell *a, const ListCell *b)
{
	const Found *x = lfirst(a);
	const Found *y = lfirst(b);

	if (x->version->instant != y->version->instant)
		return x->version->instant < y->version->instant ? -1 : 1;
	if (x->version->step != y->version->step)
		return x->version->step < y->version->step ? -1 : 1;
	return x->place - y->place;
}

/*
 * A global key has versions in each leaf that it has been in, and each leaf judges its own.  Put
 * them in arrival order, and leave a winner only in the leaf that has the last.
 */
static void
join_leaves(List *found)
{
	ListCell *cell;

	list_sort(found, compare_arrival);
	foreach (cell, found)
	{
		Found *one = lfirst(cell);

		if (one->rows != ((Found *) llast(found))->rows && one->version->judgement.won)
			one->version->judgement = (HmJudgement){false, "the key left this partition"};
	}
}

PG_FUNCTION_INFO_V1(hm_sql_versions);

Datum
hm_sql_versions(PG_FUNCTION_ARGS)
{
	Relation rel = hm_open_table_to_read(PG_GETARG_OID(0));
	List *leaves = hm_open_leaves_for_instants(rel, "versions");
	Snapshot snapshot = hm_history_snapshot();
	int64 offset = hm_instant_offset();
	List *found = NIL;
	ListCell *leaf;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach (leaf, leaves)
	{
		HmShownRows *rows = hm_shown_rows(lfirst(leaf), rel);
		Datum key[INDEX_MAX_KEYS];

		hm_read_json_key(lfirst(leaf), PG_GETARG_JSONB_P(1), key);
		foreach (cell, hm_versions(lfirst(leaf), key, snapshot))
		{
			Found *one = palloc(sizeof(Found));

			*one = (Found){lfirst(cell), rows, list_length(found)};
			found = lappend(found, one);
		}
	}
	if (found != NIL && hm_table_get(linitial(leaves))->rule->key_is_global)
		join_leaves(found);
	foreach (cell, found)
		return_version((ReturnSetInfo *) fcinfo->resultinfo, ((Found *) lfirst(cell))->rows,
					   ((Found *) lfirst(cell))->version, offset);
	UnregisterSnapshot(snapshot);
	hm_close_leaves(leaves);
	table_close(rel, NoLock);
	return (Datum) 0;
}
