/*
 * rejecting.c
 *	  Finding the messages that fail, and setting them aside.
 *
 * Messages are tried in order, a stretch at a time, each stretch in a subtransaction.  The length
 * is halved after a failure and doubled after a success, and a message that fails alone is
 * rejected.  The two messages of a change of key are applied or rejected together.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "compat.h"
#include "storage/rejected.h"
#include "stream/rejecting.h"
#include "util/attempt.h"

#define MAX_MESSAGES (1 << 20)

struct HmRejecter
{
	HmApplier *applier;
	MemoryContext values_context;
	MemoryContext attempt_context;
	HmMessage *messages;
	int count;
	int capacity;
	Size bytes;
	bool is_last; /* no more messages will come */
};

typedef struct Stretch
{
	HmRejecter *rejecter;
	int start;
	int length;
	bool is_exact; /* do not look beyond it */

	int end;		/* set to the first message that was not taken */
	int taken_back; /* set to a delete that must wait for more messages, or -1 */
} Stretch;

HmRejecter *
hm_rejecter_create(HmApplier *applier)
{
	HmRejecter *rejecter = palloc0(sizeof(HmRejecter));

	rejecter->applier = applier;
	rejecter->values_context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge messages", ALLOCSET_DEFAULT_SIZES);
	rejecter->attempt_context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge attempt", ALLOCSET_DEFAULT_SIZES);
	rejecter->capacity = 16;
	rejecter->messages = palloc(sizeof(HmMessage) * rejecter->capacity);
	return rejecter;
}

/* The place of a message with this number, which is at or after 'start'. */
static int
find_message(const HmRejecter *rejecter, int start, int64 number)
{
	while (rejecter->messages[start].number != number)
		start++;
	return start;
}

/* Apply a stretch and, if it ends in a delete, what belongs with that. */
static void
apply_stretch(void *arg)
{
	Stretch *stretch = arg;
	HmRejecter *rejecter = stretch->rejecter;
	HmApplier *applier = rejecter->applier;

	for (stretch->end = stretch->start; stretch->end < stretch->start + stretch->length;
		 stretch->end++)
		hm_apply_message(applier, &rejecter->messages[stretch->end]);

	while (!stretch->is_exact && applier->held.event != NULL && stretch->end < rejecter->count &&
		   hm_apply_if_continuation(applier, &rejecter->messages[stretch->end]))
		stretch->end++;

	if (!stretch->is_exact && applier->held.event != NULL && stretch->end == rejecter->count &&
		!rejecter->is_last)
	{
		stretch->taken_back = find_message(rejecter, stretch->start, applier->held.number);
		hm_take_back_delete(applier);
	}
	hm_applier_flush(applier);
}

typedef struct Conversion
{
	char *text;
	Jsonb *jsonb;
} Conversion;

static void
convert_to_jsonb(void *arg)
{
	Conversion *conversion = arg;

	conversion->jsonb =
		DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(conversion->text)));
}

/*
 * A message's text, also one in a jsonb string, is parsed so that forget() can find its key.  One
 * that jsonb cannot take is kept as a string.
 */
static Jsonb *
record_of(const HmMessage *message)
{
	HmChars text;
	Conversion conversion;
	ErrorData *error;
	JsonbValue string = {.type = jbvString};

	if (message->is_text)
		text = hm_chars_of_text(message->value);
	else
	{
		HmJson *json = hm_json_of_jsonb((Jsonb *) DatumGetPointer(message->value));

		if (json->kind != HM_JSON_STRING)
			return (Jsonb *) DatumGetPointer(message->value);
		text = hm_json_chars(json);
	}
	conversion.text = hm_chars_to_cstring(hm_json_trim(text));
	error = hm_attempt(convert_to_jsonb, &conversion);
	if (error == NULL)
		return conversion.jsonb;
	if (!hm_error_rejects_record(error))
		ReThrowError(error);
	string.val.string.val = conversion.text;
	string.val.string.len = (int) strlen(conversion.text);
	return JsonbValueToJsonb(&string);
}

static void
reject(HmRejecter *rejecter, int place, const ErrorData *error)
{
	hm_reject_record(rejecter->applier->relid, record_of(&rejecter->messages[place]), error);
	rejecter->applier->counts.rejected++;
}

/*
 * Try a stretch, and leave in it what to try next.  A message that is rejected, like one that is
 * applied, moves its start.
 */
static void
attempt(HmRejecter *rejecter, Stretch *stretch)
{
	HmApplier *applier = rejecter->applier;
	HmStreamCounts counts = applier->counts;
	ErrorData *error = hm_attempt(apply_stretch, stretch);
	HmKeyChange key_change = applier->key_change;

	if (error == NULL)
	{
		*stretch = (Stretch){rejecter, stretch->end, stretch->length * 2,
							 .taken_back = stretch->taken_back};
		return;
	}
	if (!hm_message_is_at_fault(applier, error))
		ReThrowError(error);
	hm_applier_recover(applier, &counts);
	stretch->taken_back = -1;

	if (stretch->length > 1)
		stretch->length /= 2;
	else if (key_change.deleted_by == rejecter->messages[stretch->start].number)
	{
		int insert = find_message(rejecter, stretch->start, key_change.inserted_by);

		/* Only messages that are skipped lie between the two. */
		reject(rejecter, stretch->start, error);
		reject(rejecter, insert, error);
		applier->counts.skipped += insert - stretch->start - 1;
		stretch->start = insert + 1;
	}
	else if (!stretch->is_exact && stretch->end > stretch->start)
		stretch->is_exact = true;
	else
	{
		reject(rejecter, stretch->start++, error);
		stretch->is_exact = false;
	}
}

static void
store(HmRejecter *rejecter, const HmMessage *message)
{
	MemoryContext caller = MemoryContextSwitchTo(rejecter->values_context);
	HmMessage *copy;

	if (rejecter->count == rejecter->capacity)
	{
		rejecter->capacity *= 2;
		rejecter->messages = repalloc(rejecter->messages, sizeof(HmMessage) * rejecter->capacity);
	}
	copy = &rejecter->messages[rejecter->count++];
	*copy = *message;
	rejecter->bytes += sizeof(HmMessage);
	if (message->value != (Datum) 0)
	{
		copy->value = datumCopy(message->value, false, -1);
		rejecter->bytes += VARSIZE_ANY(DatumGetPointer(copy->value));
	}
	MemoryContextSwitchTo(caller);
}

static void
apply_all(HmRejecter *rejecter)
{
	MemoryContext caller = MemoryContextSwitchTo(rejecter->attempt_context);
	Stretch stretch = {rejecter, .length = rejecter->count, .taken_back = -1};
	HmMessage waiting = {0};

	while (stretch.start < rejecter->count)
	{
		stretch.length = Min(stretch.length, rejecter->count - stretch.start);
		attempt(rejecter, &stretch);
		MemoryContextReset(rejecter->attempt_context);
	}

	if (stretch.taken_back >= 0)
	{
		waiting = rejecter->messages[stretch.taken_back];
		waiting.value = datumCopy(waiting.value, false, -1);
	}
	MemoryContextReset(rejecter->values_context);
	rejecter->count = 0;
	if (stretch.taken_back >= 0)
		store(rejecter, &waiting);
	rejecter->bytes = 0;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(rejecter->attempt_context);
}

void
hm_rejecter_add(HmRejecter *rejecter, const HmMessage *message)
{
	store(rejecter, message);
	if (rejecter->bytes > (Size) work_mem * 1024 || rejecter->count == MAX_MESSAGES)
		apply_all(rejecter);
}

void
hm_rejecter_finish(HmRejecter *rejecter)
{
	rejecter->is_last = true;
	apply_all(rejecter);
}
