/*
 * position.c
 *	  Choosing the column for a log position, and its value there.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/numeric.h"
#include "utils/pg_lsn.h"

#include "rule/columns.h"
#include "stream/position.h"

static bool
can_hold_position(const HmReplica *replica, const HmOrderingColumn *ordering)
{
	const HmValueType *type = replica->columns[ordering->attnum - 1].type;

	return type != NULL && !ordering->descending &&
		   (type->oid == PG_LSNOID || type->oid == INT8OID || type->oid == NUMERICOID);
}

AttrNumber
hm_position_column(const HmReplica *replica, HmField **fields)
{
	const HmRule *rule = replica->rule;
	const HmOrderingColumn *found = NULL;

	for (int i = 0; i < rule->nordering; i++)
	{
		if (fields[rule->ordering[i].attnum - 1] != NULL)
			continue;
		if (found != NULL)
			ereport(ERROR,
					(errcode(ERRCODE_NOT_NULL_VIOLATION),
					 errmsg("the message has no field for ordering columns \"%s\" and \"%s\"",
							hm_column_name(rule->desc, found->attnum),
							hm_column_name(rule->desc, rule->ordering[i].attnum)),
					 errdetail("Only one of them can get the log position.")));
		found = &rule->ordering[i];
	}

	if (found == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("table \"%s\" has no ordering column for the log position", replica->name),
				 errdetail("The message has a field for \"%s\".",
						   hm_column_name(rule->desc, rule->ordering[rule->nordering - 1].attnum)),
				 errhint("Order the table by a column that the source does not have.")));
	if (!can_hold_position(replica, found))
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("ordering column \"%s\" cannot hold the log position",
							   hm_column_name(rule->desc, found->attnum)),
						errdetail("It must be a pg_lsn, bigint or numeric, in ascending order, and "
								  "not generated.")));
	return found->attnum;
}

/*
 * A snapshot's own position is where the log stood when it was taken.  The changes of a transaction
 * that was open then lie before that, yet are not in the snapshot.
 */
static HmPosition
position_of(const HmReplica *replica, const HmValueType *type, const HmChange *change)
{
	if (change->kind == HM_CHANGE_SNAPSHOT && !replica->options->snapshot_is_as_sent)
		return (HmPosition){HM_POSITION_LSN};
	if (change->position.kind == HM_POSITION_NONE)
		ereport(
			ERROR,
			(errcode(ERRCODE_NOT_NULL_VIOLATION),
			 errmsg("the message has no log position for ordering column \"%s\"", type->column),
			 replica->options->format == HM_FORMAT_WAL2JSON
				 ? errhint("Read the slot with wal2json's option include-lsn, for field \"lsn\".")
				 : errdetail("Field \"source\" must have \"lsn\", or \"file\" and \"pos\".")));
	if (change->position.kind == HM_POSITION_BINLOG && type->oid != NUMERICOID)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("ordering column \"%s\" must be a numeric to hold a position in a "
							   "binary log",
							   type->column)));
	return change->position;
}

static char *
text_of(const HmPosition *position, const HmValueType *type)
{
	if (type->oid == PG_LSNOID)
		return DatumGetCString(DirectFunctionCall1(pg_lsn_out, LSNGetDatum(position->offset)));
	if (position->kind == HM_POSITION_LSN)
		return psprintf("%llu", (unsigned long long) position->offset);
	return psprintf("%llu%0*llu%0*llu", (unsigned long long) position->file,
					HM_BINLOG_OFFSET_DIGITS, (unsigned long long) position->offset,
					HM_BINLOG_ROW_DIGITS, (unsigned long long) position->row);
}

Datum
hm_position_value(const HmReplica *replica, AttrNumber attnum, const HmChange *change)
{
	HmValueType *type = replica->columns[attnum - 1].type;
	HmPosition position = position_of(replica, type, change);

	if (type->oid == PG_LSNOID)
		return LSNGetDatum(position.offset);
	if (type->oid == INT8OID && position.offset <= PG_INT64_MAX)
		return Int64GetDatum((int64) position.offset);
	return hm_value_of_text(type, hm_chars(text_of(&position, type)));
}

Jsonb *
hm_position_as_ordering(const HmReplica *replica, const HmChange *change)
{
	AttrNumber attnum =
		hm_position_column(replica, palloc0(sizeof(HmField *) * replica->desc->natts));
	const HmValueType *type = replica->columns[attnum - 1].type;
	HmPosition position = position_of(replica, type, change);
	StringInfoData object;

	initStringInfo(&object);
	appendStringInfoChar(&object, '{');
	escape_json(&object, type->column);
	appendStringInfo(&object, ": \"%s\"}", text_of(&position, type));
	return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(object.data)));
}
