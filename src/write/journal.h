/*
 * journal.h
 *	  Turning what is done to a key into events, and keeping them.
 *
 * Whoever takes a record out of the delta, or writes a row, stores the events in the same command.
 * So under any snapshot a key's past is its stored events, followed by its pending records.
 */
#ifndef HM_JOURNAL_H
#define HM_JOURNAL_H

#include "read/merged.h"
#include "storage/history.h"

/* NULL if the table keeps no history. */
static inline HmHistoryWriter *
hm_journal_begin(const HmTable *table)
{
	return hm_table_keeps_history(table) ? hm_history_writer_create(table->store) : NULL;
}

/* The state that a group's pending records are merged into.  It lasts until the next key. */
extern HmReplay hm_state_before_group(HmKeyReader *keys, const HmGroup *group);

/*
 * Store the events of records that have been folded.  'written' is NULL, or the row that they led
 * to, with its generated columns computed.
 */
extern void hm_journal_outcome(HmHistoryWriter *history, HmOutcome *outcome, HeapTuple written,
							   CommandId cid);

/* Store an event in which this transaction replaced a key's row, its marks, or both. */
extern void hm_journal_write(HmHistoryWriter *history, const HmTable *table, const Datum *key,
							 HmEvent event, CommandId cid);

/* Store the end of every row and mark of a table that is about to be emptied. */
extern void hm_journal_truncation(Relation rel);

#endif
