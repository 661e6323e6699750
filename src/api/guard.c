/*
 * guard.c
 *	  The trigger that keeps SQL away from the side tables.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "utils/rel.h"

PG_FUNCTION_INFO_V1(hm_sql_guard_storage);

/*
 * As a statement trigger it raises an error, which stops even pg_write_all_data.  As a row trigger
 * it discards the rows that a FOR ALL TABLES publication brings from another database, where the
 * OIDs mean other tables.
 */
Datum
hm_sql_guard_storage(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("function \"guard_storage\" was not called by the trigger manager")));
	if (TRIGGER_FIRED_FOR_STATEMENT(trigger->tg_event))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("cannot change \"%s\", which is internal to hudimerge",
							   RelationGetRelationName(trigger->tg_relation))));
	return PointerGetDatum(NULL);
}
