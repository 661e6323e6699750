/*
 * revert.c
 *	  hudimerge.revert()
 */
#include "postgres.h"

#include "commands/trigger.h"

#include "api/instant.h"
#include "api/owner_call.h"
#include "history/revert.h"

/* Raise an error unless a retained commit to the table has exactly this instant. */
static void
check_is_commit(const HmSpan *span, HmInstant instant)
{
	HmInstant oldest = span->oldest.instant;
	HmInstant last = instant > oldest ? hm_span_last_commit(span, instant) : oldest;

	if (last == instant && last > oldest)
		return;
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("that instant is not a retained commit to table \"%s\"",
						   RelationGetRelationName(span->rel)),
					last > oldest ? errdetail("The last commit before it is " INT64_FORMAT ".",
											  last + hm_instant_offset())
								  : errdetail("The commits after " INT64_FORMAT " are retained.",
											  oldest + hm_instant_offset()),
					errhint("timeline() lists the commits.")));
}

PG_FUNCTION_INFO_V1(hm_sql_revert);

/* The lock has waited out every writer, so the span's snapshot sees all commits. */
Datum
hm_sql_revert(PG_FUNCTION_ARGS)
{
	HmInstant instant;
	HmReverted reverted;
	HmSpan span;

	hm_open_span_to_undo(&span, fcinfo, "revert");
	instant = hm_read_instant(&span, HM_INSTANT_ARGUMENT(1));
	check_is_commit(&span, instant);

	AfterTriggerBeginQuery();
	reverted = hm_revert(&span, instant);
	hm_fire_queued_triggers();
	if (reverted.keys_left > 0)
		ereport(NOTICE,
				(errmsg("left " INT64_FORMAT " of the commit's keys unchanged", reverted.keys_left),
				 errdetail("A later statement, restore or TRUNCATE wrote them.")));
	hm_close_span(&span);
	PG_RETURN_INT64(reverted.rows_changed);
}
