/*
 * watch.h
 *	  Telling that the delta has nothing on a key but what a statement's snapshot sees.
 *
 * While the caller is in row mode, the delta changes only by barriers, by its own records, and by
 * compaction.  The first two are looked for under the key's hash or, while no other transaction is
 * at work in the table, in a filter in memory.  The snapshot keeps what compaction deletes from
 * being removed, so that is found too.
 */
#ifndef HM_WATCH_H
#define HM_WATCH_H

#include "read/reader.h"

typedef enum HmKeyNews
{
	HM_KEY_QUIET,	  /* unchanged, and no other transaction can have a key lock */
	HM_KEY_UNCHANGED, /* but it may be locked */
	HM_KEY_UNKNOWN
} HmKeyNews;

/* A transaction has one watch for a table.  This starts it afresh, for another snapshot. */
extern void hm_watch_reset(const HmTable *table);

/*
 * What has become of a key since the reader's snapshot, which sees something in the delta?  The
 * caller is in row mode, holds off compaction, and has flushed its batches.  The answer stays true
 * of a pending key while it also holds the key's insertion lock.
 */
extern HmKeyNews hm_watch_key(const HmReader *reader, uint64 hash);

/* After an answer that was not HM_KEY_UNKNOWN: has there been a step of compaction since? */
extern bool hm_watch_saw_compaction(const HmTable *table);

/* This transaction is adding a barrier or a lock for a key, or records for any. */
extern void hm_watch_note_key(const HmTable *table, const Datum *key);
extern void hm_watch_note_records(const HmTable *table);

#endif
