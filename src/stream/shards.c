/*
 * shards.c
 *	  Passing a change's rows between a distributed table and its shards.
 *
 * A row travels as the text of a text[].  Its first element says what it is.  Then comes one for
 * each column that is not dropped: a letter, followed by the value if there is one.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "api/named_table.h"
#include "citus/call.h"
#include "citus/forward.h"
#include "rule/columns.h"
#include "rule/rule.h"
#include "rule/settings.h"
#include "stream/shards.h"
#include "util/distributed.h"

#define ROW_RECORD 'r'
#define ROW_DELETE 'd'

#define COLUMN_VALUE 'v'
#define COLUMN_NULL 'n'
#define COLUMN_MISSING 'm'
#define COLUMN_WITHHELD 'w'

static char *
encode(const HmReplica *replica, const HmChangeRow *row, char kind)
{
	int level = hm_fix_value_styles();
	List *elements = list_make1(psprintf("%c", kind));
	char *text;

	for (int i = 0; i < replica->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(replica->desc, i);
		const char *value = "";
		char letter = COLUMN_NULL;
		Oid output;
		bool is_varlena;

		if (column->attisdropped)
			continue;
		if (bms_is_member(i + 1, row->missing))
			letter = bms_is_member(i + 1, row->withheld) ? COLUMN_WITHHELD : COLUMN_MISSING;
		else if (!row->nulls[i])
		{
			getTypeOutputInfo(column->atttypid, &output, &is_varlena);
			value = OidOutputFunctionCall(output, row->values[i]);
			letter = COLUMN_VALUE;
		}
		elements = lappend(elements, psprintf("%c%s", letter, value));
	}
	text = OidOutputFunctionCall(F_ARRAY_OUT, hm_text_array(elements));
	AtEOXact_GUC(true, level);
	return text;
}

static void
require_fit(const HmReplica *replica, bool fits)
{
	if (!fits)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("a change does not fit the columns of table \"%s\"", replica->name));
}

static HmChangeRow *
decode(const HmReplica *replica, char *encoded, char *kind)
{
	TupleDesc desc = replica->desc;
	HmChangeRow *row = palloc0(sizeof(HmChangeRow));
	Datum *elements;
	int count;
	int next = 1;

	deconstruct_array(DatumGetArrayTypeP(OidInputFunctionCall(F_ARRAY_IN, encoded, TEXTOID, -1)),
					  TEXTOID, -1, false, TYPALIGN_INT, &elements, NULL, &count);
	require_fit(replica, count > 0);
	*kind = TextDatumGetCString(elements[0])[0];
	row->values = palloc0(desc->natts * sizeof(Datum));
	row->nulls = palloc(desc->natts * sizeof(bool));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		char *element;
		Oid input;
		Oid parameter;

		row->nulls[i] = true;
		if (column->attisdropped)
			continue;
		require_fit(replica, next < count);
		element = TextDatumGetCString(elements[next++]);
		if (element[0] == COLUMN_WITHHELD)
			row->withheld = bms_add_member(row->withheld, i + 1);
		if (element[0] == COLUMN_WITHHELD || element[0] == COLUMN_MISSING)
			row->missing = bms_add_member(row->missing, i + 1);
		if (element[0] != COLUMN_VALUE)
			continue;
		getTypeInputInfo(column->atttypid, &input, &parameter);
		row->values[i] = OidInputFunctionCall(input, element + 1, parameter, column->atttypmod);
		row->nulls[i] = false;
	}
	require_fit(replica, next == count);
	return row;
}

static Datum
distribution_value(const HmReplica *replica, const HmChangeRow *row, AttrNumber column)
{
	if (column == InvalidAttrNumber)
		return (Datum) 0;
	if (row->nulls[column - 1])
		ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
				errmsg("the message has no value for distribution column \"%s\" of table \"%s\"",
					   hm_column_name(replica->desc, column), replica->name));
	return row->values[column - 1];
}

HmOutbox *
hm_outbox_for_changes(const HmReplica *replica)
{
	return hm_outbox_create(replica->relid, "SELECT hudimerge.take_changes(%L, %L)");
}

void
hm_send_to_shard(HmOutbox *outbox, const HmReplica *replica, const HmChangeRow *row)
{
	hm_outbox_add(outbox, distribution_value(replica, row, hm_outbox_column(outbox)),
				  encode(replica, row, ROW_RECORD));
}

void
hm_delete_on_shard(HmOutbox *outbox, const HmReplica *replica, const HmChangeRow *row)
{
	hm_outbox_add(outbox, distribution_value(replica, row, hm_outbox_column(outbox)),
				  encode(replica, row, ROW_DELETE));
}

/* The answer is 't' or 'f' for is_past_change, and then the row if there is one. */
HmStoredKey
hm_stored_on_shard(const HmReplica *replica, const HmChangeRow *change)
{
	AttrNumber column = hm_distribution_column(replica->relid);
	HmShardCall call = {replica->relid, true, NULL, "SELECT hudimerge.stored_key(%L, %L)",
						list_make1(encode(replica, change, ROW_RECORD))};
	char *answer;
	char kind;

	if (column != InvalidAttrNumber)
		call.value = hm_value_as_text(TupleDescAttr(replica->desc, column - 1)->atttypid,
									  distribution_value(replica, change, column));
	answer = linitial(hm_ask_shards(&call));
	return (HmStoredKey){answer[0] == 't',
						 answer[1] != '\0' ? decode(replica, answer + 1, &kind) : NULL};
}

/*
 * A shard as a replica, for a user who may insert.  The options matter only for reading messages.
 * Anyone can call the next two functions, so they check as much as apply_messages() does.
 */
static HmReplica *
open_shard(Oid relid)
{
	static const HmStreamOptions options = {HM_FORMAT_WAL2JSON};

	hm_require_right(relid, ACL_INSERT);
	PreventCommandIfReadOnly("apply_changes()");
	table_close(hm_open_named_table(relid, RowExclusiveLock), NoLock);
	if (hm_is_sharded(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a shard", get_rel_name(relid)));
	return hm_replica_create(relid, &options);
}

static HmChangeRow *
read_change(const HmReplica *replica, Datum change, char *kind)
{
	HmChangeRow *row = decode(replica, TextDatumGetCString(change), kind);

	for (int i = 0; i < replica->rule->nkeys; i++)
		if (row->nulls[replica->rule->key[i] - 1])
			ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("the change has no value for key column \"%s\"",
						   hm_column_name(replica->desc, replica->rule->key[i])));
	return row;
}

PG_FUNCTION_INFO_V1(hm_sql_take_changes);

Datum
hm_sql_take_changes(PG_FUNCTION_ARGS)
{
	HmReplica *replica = open_shard(PG_GETARG_OID(0));
	MemoryContext per_row =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge change", ALLOCSET_DEFAULT_SIZES);
	Datum *changes;
	HmSink *sink;
	int count;

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(1), TEXTOID, -1, false, TYPALIGN_INT, &changes, NULL,
					  &count);
	sink = hm_sink_open(replica);
	for (int i = 0; i < count; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_row);
		char kind;
		HmChangeRow *row = read_change(replica, changes[i], &kind);

		CHECK_FOR_INTERRUPTS();
		if (kind == ROW_DELETE)
		{
			require_fit(replica, row->missing == NULL && hm_rule_allows_deletes(replica->rule));
			for (int j = 0; j < replica->rule->nordering; j++)
				require_fit(replica, !row->nulls[replica->rule->ordering[j].attnum - 1]);
			hm_sink_delete(sink, row);
		}
		else
		{
			require_fit(replica, hm_rule_is_partial(replica->rule) ||
									 !bms_overlap(row->missing, replica->versioned));
			hm_sink_send(sink, row);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_row);
	}
	hm_sink_close(sink);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(hm_sql_stored_key);

Datum
hm_sql_stored_key(PG_FUNCTION_ARGS)
{
	HmReplica *replica;
	HmChangeRow *change;
	HmStoredKey stored;
	HmSink *sink;
	char *row;
	char kind;

	/* Opening a sink fires the table's statement triggers, so SELECT alone is not enough. */
	hm_require_right(PG_GETARG_OID(0), ACL_SELECT);
	replica = open_shard(PG_GETARG_OID(0));
	change = read_change(replica, PG_GETARG_DATUM(1), &kind);
	sink = hm_sink_open(replica);
	stored = hm_stored_key(sink, replica, change);
	row = stored.row != NULL ? encode(replica, stored.row, ROW_RECORD) : "";
	hm_sink_close(sink);
	PG_RETURN_TEXT_P(cstring_to_text(psprintf("%c%s", stored.is_past_change ? 't' : 'f', row)));
}
