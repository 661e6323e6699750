/*
 * row.c
 *	  Decoding a row's fields, and finding which values it leaves out.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heaptoast.h"
#include "catalog/pg_type.h"

#include "compat.h"
#include "rule/columns.h"
#include "stream/binary.h"
#include "stream/position.h"
#include "stream/row.h"
#include "stream/value.h"

/* TOAST moves a row's largest values out first, so a small one goes only from a very wide row. */
#define LARGE_VALUE_BYTES (TOAST_TUPLE_THRESHOLD / 4)

static HmChangeRow *
empty_row(const HmReplica *replica)
{
	int natts = replica->desc->natts;
	char *space = palloc0(MAXALIGN(sizeof(HmChangeRow)) + (sizeof(Datum) + sizeof(bool)) * natts);
	HmChangeRow *row = (HmChangeRow *) space;

	row->values = (Datum *) (space + MAXALIGN(sizeof(HmChangeRow)));
	row->nulls = (bool *) (row->values + natts);
	memset(row->nulls, true, sizeof(bool) * natts);
	return row;
}

HmChangeRow *
hm_row_of_tuple(const HmReplica *replica, HeapTuple tuple)
{
	HmChangeRow *row = empty_row(replica);

	heap_deform_tuple(tuple, replica->desc, row->values, row->nulls);
	return row;
}

bool
hm_may_be_toasted(Datum value)
{
	return toast_raw_datum_size(value) > LARGE_VALUE_BYTES;
}

static bool
is_wal2json(const HmDecoding *decoding)
{
	return decoding->replica->options->format == HM_FORMAT_WAL2JSON;
}

/*
 * Is it Debezium's placeholder, in a form that its column's type might refuse: the string, an array
 * of that, or an hstore's one pair?
 */
static bool
is_placeholder_text(const HmReplica *replica, HmJson *value)
{
	if (value->kind == HM_JSON_ARRAY || value->kind == HM_JSON_OBJECT)
	{
		HmJson *only = hm_json_first(value);

		return hm_json_is(only, HM_JSON_STRING) && only->next == NULL &&
			   hm_chars_equal(hm_json_chars(only), replica->placeholder) &&
			   (value->kind == HM_JSON_ARRAY || hm_chars_equal(only->name, replica->placeholder));
	}
	return value->kind == HM_JSON_STRING &&
		   (hm_chars_equal(hm_json_chars(value), replica->placeholder) ||
			hm_chars_equal(hm_json_chars(value), replica->hstore_placeholder));
}

/* A type that Debezium does not know is sent as bytes, and so is its placeholder. */
static bool
is_placeholder_bytes(const HmReplica *replica, const HmEncoding *encoding, HmJson *value)
{
	HmChars bytes;

	return encoding != NULL && encoding->kind == HM_ENCODING_BYTES &&
		   value->kind == HM_JSON_STRING &&
		   hm_json_chars(value).length <= 2 * replica->placeholder.length + 4 &&
		   hm_read_base64(hm_json_chars(value), &bytes) &&
		   hm_chars_equal(bytes, replica->placeholder);
}

/* Set a column from its field.  Returns false, and leaves it NULL, if that is a placeholder. */
static bool
decode_field(const HmDecoding *decoding, const HmField *field, HmChangeRow *row, int i)
{
	const HmReplica *replica = decoding->replica;
	const HmReplicaColumn *column = &replica->columns[i];
	const HmEncoding *encoding = decoding->change->schema != NULL ? column->encoding : NULL;
	bool may_be_placeholder =
		!is_wal2json(decoding) && decoding->change->kind != HM_CHANGE_SNAPSHOT;
	Datum value;

	if (field->value->kind == HM_JSON_NULL)
		return true;
	*decoding->current = field;
	if (may_be_placeholder && (is_placeholder_text(replica, field->value) ||
							   is_placeholder_bytes(replica, encoding, field->value)))
		return false;

	value = is_wal2json(decoding)
				? hm_decode_wal2json(column->type, field->value)
				: hm_decode_debezium(replica->options, column->type, encoding, field->value);
	if (may_be_placeholder && column->placeholder != NULL &&
		hm_is_placeholder(column->placeholder, value))
		return false;
	row->values[i] = value;
	row->nulls[i] = false;
	return true;
}

/* Set the key's columns that have a field.  Returns the first one that stays NULL, if any. */
static AttrNumber
decode_key(const HmDecoding *decoding, HmField **fields, HmChangeRow *row)
{
	const HmReplica *replica = decoding->replica;
	AttrNumber lacking = InvalidAttrNumber;

	for (int k = replica->rule->nkeys - 1; k >= 0; k--)
	{
		int i = replica->rule->key[k] - 1;

		if (replica->columns[i].type == NULL)
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("cannot apply messages by generated key column \"%s\"",
								   hm_column_name(replica->desc, replica->rule->key[k]))));
		if (row->nulls[i] && fields[i] != NULL)
			(void) decode_field(decoding, fields[i], row, i);
		if (row->nulls[i])
			lacking = replica->rule->key[k];
	}
	*decoding->current = NULL;
	return lacking;
}

static HM_NORETURN void
report_lacking_key(const HmDecoding *decoding, AttrNumber attnum)
{
	ereport(ERROR,
			(errcode(ERRCODE_NOT_NULL_VIOLATION),
			 errmsg("the message has no value for key column \"%s\" of table \"%s\"",
					hm_column_name(decoding->replica->desc, attnum), decoding->replica->name),
			 decoding->change->kind == HM_CHANGE_DELETE
				 ? errhint("The source's replica identity must include the key.")
				 : 0));
}

/* Put the position into its column.  Without event time there is none. */
static void
set_position(const HmDecoding *decoding, HmField **fields, HmChangeRow *row)
{
	AttrNumber attnum;

	if (decoding->replica->rule->mode != HM_EVENT_TIME)
		return;
	attnum = hm_position_column(decoding->replica, fields);
	row->values[attnum - 1] = hm_position_value(decoding->replica, attnum, decoding->change);
	row->nulls[attnum - 1] = false;
}

/* Is this NULL of Debezium's to be taken for an unchanged value?  If in doubt, note that. */
static bool
null_is_placeholder(const HmReplica *replica, HmChangeRow *row, int i)
{
	if (replica->options->on_null_array == HM_NULL_ARRAY_KEEP ||
		TupleDescAttr(replica->desc, i)->attnotnull)
		return true;
	if (replica->options->on_null_array == HM_NULL_ARRAY_ERROR)
		row->doubtful = bms_add_member(row->doubtful, i + 1);
	return false;
}

/* wal2json gives no sign of an unchanged value, so any varlena that an update lacks may be one. */
static bool
absence_may_be_toast(const HmDecoding *decoding, int i)
{
	const HmRule *rule = decoding->replica->rule;

	return is_wal2json(decoding) && decoding->replica->columns[i].type->length == -1 &&
		   !hm_rule_is_meta(rule, (AttrNumber) (i + 1)) && i + 1 != rule->missing_column &&
		   i + 1 != rule->delete_column;
}

HmChangeRow *
hm_decode_record(const HmDecoding *decoding, HmField **fields, HmField **old_fields, bool is_update)
{
	const HmReplica *replica = decoding->replica;
	HmChangeRow *row = empty_row(replica);
	AttrNumber lacking = decode_key(decoding, fields, row);

	/* A key that is TOASTed and unchanged is only in the old row. */
	if (lacking != InvalidAttrNumber && old_fields != NULL)
		lacking = decode_key(decoding, old_fields, row);
	if (lacking != InvalidAttrNumber)
		report_lacking_key(decoding, lacking);
	set_position(decoding, fields, row);

	for (int i = 0; i < replica->desc->natts; i++)
	{
		const HmReplicaColumn *column = &replica->columns[i];
		const HmField *field = fields[i];
		bool is_withheld;

		if (column->type == NULL)
			continue;

		/* Under REPLICA IDENTITY FULL, wal2json's old row has the values that the new one lacks. */
		if (field == NULL && old_fields != NULL && is_wal2json(decoding))
			field = old_fields[i];

		if (!row->nulls[i])
			is_withheld = false;
		else if (field == NULL)
		{
			row->missing = bms_add_member(row->missing, i + 1);
			if (is_update && absence_may_be_toast(decoding, i))
				row->withheld = bms_add_member(row->withheld, i + 1);
			continue;
		}
		else if (field->value->kind == HM_JSON_NULL)
			is_withheld = column->null_may_be_placeholder && is_update && old_fields == NULL &&
						  null_is_placeholder(replica, row, i);
		else
			is_withheld = !decode_field(decoding, field, row, i);

		*decoding->current = field;
		if (is_withheld)
		{
			row->missing = bms_add_member(row->missing, i + 1);
			row->withheld = bms_add_member(row->withheld, i + 1);
			continue;
		}
		hm_value_check_domain(column->type, row->values[i], row->nulls[i]);
		if (column->null_may_be_placeholder && !row->nulls[i])
			row->has_large_array |= hm_may_be_toasted(row->values[i]);
	}
	*decoding->current = NULL;
	return row;
}

HmChangeRow *
hm_decode_delete(const HmDecoding *decoding, HmField **old_fields)
{
	const HmRule *rule = decoding->replica->rule;
	HmChangeRow *row = empty_row(decoding->replica);
	AttrNumber lacking = decode_key(decoding, old_fields, row);

	if (lacking != InvalidAttrNumber)
		report_lacking_key(decoding, lacking);
	set_position(decoding, old_fields, row);
	for (int k = 0; k < rule->nordering; k++)
	{
		int i = rule->ordering[k].attnum - 1;

		if (row->nulls[i] && decoding->replica->columns[i].type != NULL)
			(void) decode_field(decoding, old_fields[i], row, i);
	}
	*decoding->current = NULL;
	return row;
}

HmChangeRow *
hm_decode_old_key(const HmDecoding *decoding, HmField **old_fields, const HmChangeRow *record)
{
	const HmRule *rule = decoding->replica->rule;
	HmChangeRow *row = empty_row(decoding->replica);
	Datum old_key[INDEX_MAX_KEYS] = {0};
	Datum new_key[INDEX_MAX_KEYS] = {0};

	if (decode_key(decoding, old_fields, row) != InvalidAttrNumber)
		return NULL;
	for (int k = 0; k < rule->nkeys; k++)
	{
		old_key[k] = row->values[rule->key[k] - 1];
		new_key[k] = record->values[rule->key[k] - 1];
	}
	if (hm_key_compare(decoding->replica->key, old_key, new_key) == 0)
		return NULL;

	for (int k = 0; k < rule->nordering; k++)
	{
		int i = rule->ordering[k].attnum - 1;

		if (hm_rule_is_key(rule, rule->ordering[k].attnum))
			continue;
		row->values[i] = record->values[i];
		row->nulls[i] = record->nulls[i];
	}
	return row;
}
