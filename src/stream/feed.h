/*
 * feed.h
 *	  Writing to a replica in as few commands as its changes allow.
 *
 * A command begins with the first thing that is sent.  It ends when the table is to be altered, or
 * what was sent is to be read.
 */
#ifndef HM_STREAM_FEED_H
#define HM_STREAM_FEED_H

#include "citus/outbox.h"
#include "stream/stored.h"

typedef struct HmFeed
{
	HmReplica *replica;
	bool is_distributed;

	/* The caller sets these, for hm_feed_name_message().  They are 0 and NULL between messages. */
	int64 message;
	const HmField *field;

	/* Of the current command */
	HmSink *sink;	  /* NULL if there is none */
	HmOutbox *outbox; /* what a distributed table is sent through instead, or NULL */
	bool has_sent;
	bool sent_large_array;

	MemoryContext context;
	MemoryContext sink_context;
	bool has_altered; /* since the last hm_feed_recover() */
} HmFeed;

/* The caller has locked the table for writing.  The feed lives in the current memory context. */
extern HmFeed *hm_feed_create(Oid relid, const HmStreamOptions *options);

/* An error context callback, whose argument is a feed */
extern void hm_feed_name_message(void *arg);

/* Send a record.  If it needs column versions, they are turned on, and the replica made again. */
extern void hm_feed_record(HmFeed *feed, const HmChangeRow *record);

extern void hm_feed_delete(HmFeed *feed, const HmChangeRow *event);
extern void hm_feed_truncate(HmFeed *feed, const HmChange *change);

/* See hm_add_column().  The replica is made again. */
extern void hm_feed_add_column(HmFeed *feed, const HmChange *change, const HmField *field);

/* Look up a key: with all that was sent so far, or as it was before the current command. */
extern HmStoredKey hm_feed_look_up(HmFeed *feed, const HmChangeRow *row);
extern HmStoredKey hm_feed_look_back(HmFeed *feed, const HmChangeRow *row);

extern void hm_feed_end_command(HmFeed *feed);

/* Carry on after a subtransaction has failed that began between commands. */
extern void hm_feed_recover(HmFeed *feed);

#endif
