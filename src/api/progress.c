/*
 * progress.c
 *	  The function behind the view hudimerge.compactions.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "api/named_table.h"
#include "compact/progress.h"

PG_FUNCTION_INFO_V1(hm_sql_running_compactions);

/* The counts are NULL for a table that the user may not read whole. */
Datum
hm_sql_running_compactions(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *reports = hm_progress_reports();
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach (cell, reports)
	{
		const HmProgress *report = lfirst(cell);
		bool hidden = !hm_may_read_whole_table(report->relid);
		Datum values[] = {Int32GetDatum(report->pid), ObjectIdGetDatum(report->relid),
						  CStringGetTextDatum(hm_phase_name(report->phase)),
						  Int64GetDatum(report->done), Int64GetDatum(report->total)};
		bool isnull[] = {false, false, false, hidden, hidden};

		tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
	}
	return (Datum) 0;
}
