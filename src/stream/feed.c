/*
 * feed.c
 *	  Opening and closing sinks, and the statements between them.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "api/truncate_event.h"
#include "rule/columns.h"
#include "stream/alter.h"
#include "stream/feed.h"
#include "stream/position.h"
#include "stream/shards.h"
#include "util/distributed.h"

HmFeed *
hm_feed_create(Oid relid, const HmStreamOptions *options)
{
	HmFeed *feed = palloc0(sizeof(HmFeed));

	feed->replica = hm_replica_create(relid, options);
	feed->is_distributed = hm_is_distributed(relid);
	feed->context = CurrentMemoryContext;
	feed->sink_context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge sink", ALLOCSET_SMALL_SIZES);
	return feed;
}

static void
describe_replica(HmFeed *feed)
{
	MemoryContext caller = MemoryContextSwitchTo(feed->context);
	HmReplica *old = feed->replica;

	feed->replica = hm_replica_create(old->relid, old->options);
	hm_replica_free(old);
	MemoryContextSwitchTo(caller);
}

void
hm_feed_name_message(void *arg)
{
	const HmFeed *feed = arg;

	if (feed->field != NULL)
		errcontext("message %lld, field \"%.*s\"", (long long) feed->message,
				   feed->field->name.length, feed->field->name.data);
	else if (feed->message != 0)
		errcontext("message %lld", (long long) feed->message);
}

/* The current command's sink, which is opened if need be. */
static HmSink *
sink_of(HmFeed *feed)
{
	if (feed->sink == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(feed->sink_context);

		feed->sink = hm_sink_open(feed->replica);
		feed->has_sent = feed->sent_large_array = false;
		MemoryContextSwitchTo(caller);
	}
	return feed->sink;
}

static HmOutbox *
outbox_of(HmFeed *feed)
{
	if (feed->outbox == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(feed->sink_context);

		feed->outbox = hm_outbox_for_changes(feed->replica);
		MemoryContextSwitchTo(caller);
	}
	return feed->outbox;
}

/* This may raise the error of any record of the command, so it names no message. */
void
hm_feed_end_command(HmFeed *feed)
{
	int64 number = feed->message;

	feed->message = 0;
	if (feed->outbox != NULL)
	{
		hm_outbox_flush(feed->outbox);
		feed->has_sent = feed->sent_large_array = false;
	}
	if (feed->sink != NULL)
		hm_sink_close(feed->sink);
	feed->sink = NULL;
	feed->message = number;
}

HmStoredKey
hm_feed_look_back(HmFeed *feed, const HmChangeRow *row)
{
	if (feed->is_distributed)
		return hm_stored_on_shard(feed->replica, row);
	return hm_stored_key(sink_of(feed), feed->replica, row);
}

HmStoredKey
hm_feed_look_up(HmFeed *feed, const HmChangeRow *row)
{
	if (feed->has_sent)
		hm_feed_end_command(feed);
	return hm_feed_look_back(feed, row);
}

/* Make the rule a partial one.  Only a user who may send the record can have that done. */
static void
allow_left_out(HmFeed *feed, const HmChangeRow *record)
{
	const HmReplica *replica = feed->replica;

	if (replica->rule->mode == HM_CUSTOM)
	{
		int attnum = bms_next_member(bms_intersect(record->missing, replica->versioned), -1);

		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot leave column \"%s\" out of a record for a merge function",
							   hm_column_name(replica->desc, (AttrNumber) attnum))));
	}
	(void) hm_sink_route(sink_of(feed), record);
	hm_feed_end_command(feed);
	feed->has_altered = true;
	hm_keep_column_versions(replica);
	describe_replica(feed);
}

void
hm_feed_record(HmFeed *feed, const HmChangeRow *record)
{
	if (bms_overlap(record->missing, feed->replica->versioned) &&
		!hm_rule_is_partial(feed->replica->rule))
		allow_left_out(feed, record);
	if (feed->is_distributed)
		hm_send_to_shard(outbox_of(feed), feed->replica, record);
	else
		hm_sink_send(sink_of(feed), record);
	feed->has_sent = true;
	feed->sent_large_array |= record->has_large_array;
}

void
hm_feed_delete(HmFeed *feed, const HmChangeRow *event)
{
	if (feed->is_distributed)
		hm_delete_on_shard(outbox_of(feed), feed->replica, event);
	else
		hm_sink_delete(sink_of(feed), event);
	feed->has_sent = true;
}

void
hm_feed_truncate(HmFeed *feed, const HmChange *change)
{
	hm_feed_end_command(feed);
	if (feed->replica->rule->mode == HM_EVENT_TIME)
		hm_truncate_event(feed->replica->relid, hm_position_as_ordering(feed->replica, change));
	else
		hm_delete_every_row(feed->replica);
}

void
hm_feed_add_column(HmFeed *feed, const HmChange *change, const HmField *field)
{
	hm_feed_end_command(feed);
	feed->has_altered = true;
	hm_add_column(feed->replica, change, field);
	describe_replica(feed);
}

void
hm_feed_recover(HmFeed *feed)
{
	feed->message = 0;
	feed->field = NULL;
	feed->sink = NULL;
	feed->outbox = NULL;
	MemoryContextReset(feed->sink_context);
	if (feed->has_altered)
		describe_replica(feed);
	feed->has_altered = false;
}
