/*
 * departure.h
 *	  on_stale_update for an UPDATE that moves a global key's row, as a deletion and an insertion.
 */
#ifndef HM_DEPARTURE_H
#define HM_DEPARTURE_H

#include "compat.h"
#include "table/table.h"

/* Command 'cid' has deleted the row, to insert it into another partition. */
extern void hm_note_departure(const HmTable *table, HeapTuple row, CommandId cid);

/* Raise an error if the inserted row is that one with a lower ordering value, and may not be. */
extern void hm_check_arrival_is_fresh(Relation rel, HeapTuple row, CommandId cid);

extern HM_NORETURN void hm_report_stale_update(Relation rel);

#endif
