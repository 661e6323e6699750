/*
 * apply.c
 *	  From a change to records and delete events.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "storage/rejected.h"
#include "stream/alter.h"
#include "stream/apply.h"
#include "stream/gaps.h"

/* Enough for most messages, so that they need no call of malloc() */
#define MESSAGE_MEMORY ((Size) 64 * 1024)

HmApplier *
hm_applier_create(Oid relid, const HmStreamOptions *options)
{
	HmApplier *applier = palloc(sizeof(HmApplier));

	*applier = (HmApplier){options,
						   relid,
						   .context = CurrentMemoryContext,
						   .filter = {options->source_tables, .context = CurrentMemoryContext},
						   .feed = hm_feed_create(relid, options),
						   .message_context = AllocSetContextCreate(
							   CurrentMemoryContext, "hudimerge message", MESSAGE_MEMORY,
							   MESSAGE_MEMORY, ALLOCSET_DEFAULT_MAXSIZE)};
	return applier;
}

static void
drop_held(HmApplier *applier)
{
	if (applier->held.event != NULL)
		heap_freetuple(applier->held.event);
	applier->held.event = NULL;
}

static void
send_held(HmApplier *applier)
{
	int64 number = applier->feed->message;

	if (applier->held.event == NULL)
		return;
	applier->feed->message = applier->held.number;
	hm_feed_delete(applier->feed, hm_row_of_tuple(applier->feed->replica, applier->held.event));
	drop_held(applier);
	applier->feed->message = number;
}

/* Match a record's fields to columns, and do what on_new_column says about any others. */
static HmField **
match_record(HmApplier *applier, const HmChange *change)
{
	List *unmatched;
	HmField **fields = hm_replica_match(applier->feed->replica, change->after, &unmatched);
	ListCell *cell;

	if (unmatched == NIL || applier->options->on_new_column == HM_NEW_COLUMN_IGNORE)
		return fields;
	if (applier->options->on_new_column == HM_NEW_COLUMN_ERROR)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_COLUMN),
				 errmsg("table \"%s\" has no column for field \"%s\"", applier->feed->replica->name,
						hm_chars_to_cstring(((HmField *) linitial(unmatched))->name)),
				 errhint("Add the column, or give the option \"on_new_column\".")));

	foreach (cell, unmatched)
		if (hm_has_type(change, lfirst(cell)))
			hm_feed_add_column(applier->feed, change, lfirst(cell));
	return hm_replica_match(applier->feed->replica, change->after, &unmatched);
}

static HmDecoding
begin_decoding(HmApplier *applier, const HmChange *change)
{
	if (change->schema != NULL)
		hm_replica_use_schema(applier->feed->replica, change->schema);
	return (HmDecoding){applier->feed->replica, change, &applier->feed->field};
}

/* Is it the insert that ends the change of key that the held delete began? */
static bool
continues_held(const HmApplier *applier, const HmChange *change)
{
	return applier->held.event != NULL && change->kind == HM_CHANGE_INSERT &&
		   hm_positions_equal(&change->position, &applier->held.position);
}

static void
apply_row(HmApplier *applier, const HmChange *change)
{
	HmField **fields = match_record(applier, change);
	HmDecoding decoding = begin_decoding(applier, change);
	bool follows_delete = applier->key_change.inserted_by == applier->feed->message;
	HmField **old_fields = NULL;
	HmChangeRow *old_key = NULL;
	HmChangeRow *record;
	List *unmatched;
	bool matters = true;

	if (change->kind == HM_CHANGE_UPDATE && change->before != NULL)
		old_fields = hm_replica_match(applier->feed->replica, change->before, &unmatched);
	record = hm_decode_record(&decoding, fields, old_fields,
							  change->kind == HM_CHANGE_UPDATE || follows_delete);
	if (old_fields != NULL)
		old_key = hm_decode_old_key(&decoding, old_fields, record);

	/* Without positions, only a placeholder shows that an insert belongs with the delete. */
	if (follows_delete || (applier->held.event != NULL && record->withheld != NULL))
		old_key = hm_row_of_tuple(applier->feed->replica, applier->held.event);

	if (record->doubtful != NULL)
		hm_check_doubtful(applier->feed, record, old_key != NULL ? old_key : record);
	if (old_key != NULL || (change->kind == HM_CHANGE_INSERT && record->withheld != NULL))
		matters = hm_complete_moved(applier->feed, record, old_key);

	if (applier->held.event != NULL)
		send_held(applier);
	else if (old_key != NULL)
		hm_feed_delete(applier->feed, old_key);
	if (!matters)
		return;
	if (record->missing != NULL)
		hm_check_gaps_in_domains(applier->feed, record);
	hm_feed_record(applier->feed, record);
}

static void
apply_delete(HmApplier *applier, const HmChange *change)
{
	HmDecoding decoding = begin_decoding(applier, change);
	List *unmatched;
	HmChangeRow *event = hm_decode_delete(
		&decoding, hm_replica_match(applier->feed->replica, change->before, &unmatched));
	MemoryContext caller;

	if (applier->options->format == HM_FORMAT_WAL2JSON)
	{
		hm_feed_delete(applier->feed, event);
		return;
	}
	caller = MemoryContextSwitchTo(applier->context);
	applier->held =
		(HmHeldDelete){heap_form_tuple(applier->feed->replica->desc, event->values, event->nulls),
					   applier->feed->message, change->position};
	MemoryContextSwitchTo(caller);
}

static void
apply_change(HmApplier *applier, const HmChange *change)
{
	if (!continues_held(applier, change))
		send_held(applier);
	else if (change->position.kind != HM_POSITION_NONE)
		applier->key_change = (HmKeyChange){applier->held.number, applier->feed->message};

	if (change->kind == HM_CHANGE_DELETE)
		apply_delete(applier, change);
	else if (change->kind == HM_CHANGE_TRUNCATE)
		hm_feed_truncate(applier->feed, change);
	else
		apply_row(applier, change);
}

/* NULL for a message that is empty.  A jsonb string is taken for the text of a message. */
static HmJson *
parse_message(const HmApplier *applier, const HmMessage *message)
{
	HmChars text;

	if (message->value == (Datum) 0)
		return NULL;
	if (message->is_text)
		text = hm_json_trim(hm_chars_of_text(message->value));
	else
	{
		HmJson *json = hm_json_of_jsonb((Jsonb *) DatumGetPointer(message->value));

		if (json->kind != HM_JSON_STRING)
			return json;
		text = hm_json_trim(hm_json_chars(json));
	}
	return text.length > 0 ? hm_json_parse(text, applier->feed->replica->schema) : NULL;
}

static bool
apply(HmApplier *applier, const HmMessage *message, bool only_continuation)
{
	ErrorContextCallback naming = {error_context_stack, hm_feed_name_message, applier->feed};
	MemoryContext caller = MemoryContextSwitchTo(applier->message_context);
	bool is_taken = true;
	HmChange change;

	CHECK_FOR_INTERRUPTS();
	applier->feed->message = message->number;
	error_context_stack = &naming;

	hm_read_change(applier->options->format, parse_message(applier, message), &change);
	if (change.kind == HM_CHANGE_NONE || !hm_filter_passes(&applier->filter, &change))
		applier->counts.skipped++;
	else if (only_continuation && !continues_held(applier, &change))
		is_taken = false;
	else
	{
		apply_change(applier, &change);
		applier->counts.applied++;
	}

	error_context_stack = naming.previous;
	applier->feed->message = 0;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(applier->message_context);
	return is_taken;
}

void
hm_apply_message(HmApplier *applier, const HmMessage *message)
{
	(void) apply(applier, message, false);
}

bool
hm_apply_if_continuation(HmApplier *applier, const HmMessage *message)
{
	return apply(applier, message, true);
}

void
hm_take_back_delete(HmApplier *applier)
{
	Assert(applier->held.event != NULL);
	drop_held(applier);
	applier->counts.applied--;
}

void
hm_applier_flush(HmApplier *applier)
{
	ErrorContextCallback naming = {error_context_stack, hm_feed_name_message, applier->feed};
	MemoryContext caller = MemoryContextSwitchTo(applier->message_context);

	error_context_stack = &naming;
	send_held(applier);
	hm_feed_end_command(applier->feed);
	error_context_stack = naming.previous;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(applier->message_context);
}

/* The input functions of tsvector, hstore and others raise codes that are not data exceptions. */
bool
hm_message_is_at_fault(const HmApplier *applier, const ErrorData *error)
{
	return hm_error_rejects_record(error) ||
		   (applier->feed->field != NULL && (error->sqlerrcode == ERRCODE_SYNTAX_ERROR ||
											 error->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED ||
											 error->sqlerrcode == ERRCODE_INTERNAL_ERROR));
}

void
hm_applier_recover(HmApplier *applier, const HmStreamCounts *counts_before)
{
	applier->counts = *counts_before;
	applier->key_change = (HmKeyChange){0};
	drop_held(applier);
	MemoryContextReset(applier->message_context);
	hm_feed_recover(applier->feed);
}
