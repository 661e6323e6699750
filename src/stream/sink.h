/*
 * sink.h
 *	  One command that sends a replica records and delete events, in order.
 *
 * A record meets what it would in a COPY: rights, row security, triggers, defaults, constraints and
 * partition routing.  A delete event meets what it would in delete_event().  SQL could not do this:
 * an INSERT can neither send a delete event nor leave different columns out of each record.
 *
 * From open to close the table is open and a snapshot is active.  If the subtransaction fails in
 * between, only the memory is left to be freed.
 */
#ifndef HM_STREAM_SINK_H
#define HM_STREAM_SINK_H

#include "stream/row.h"

typedef struct HmSink HmSink;

/* The caller has the table locked for writing.  The sink lives under the current memory context. */
extern HmSink *hm_sink_open(const HmReplica *replica);

/* Fire the AFTER triggers, and make what was sent visible to the next command. */
extern void hm_sink_close(HmSink *sink);

/* The rule must be a partial one if the row lacks a versioned column. */
extern void hm_sink_send(HmSink *sink, const HmChangeRow *row);

extern void hm_sink_delete(HmSink *sink, const HmChangeRow *row);

/* The table or partition that a row belongs in.  Raises an error unless the user may upsert. */
extern Relation hm_sink_route(HmSink *sink, const HmChangeRow *row);

#endif
