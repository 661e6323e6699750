/*
 * fold_set.h
 *	  Folding a statement's records, for a table that merges on write.
 */
#ifndef HM_FOLD_SET_H
#define HM_FOLD_SET_H

#include "write/record_set.h"

/* The set is closed.  Keys are folded in order, so that two sets cannot deadlock. */
extern void hm_fold_set(Relation rel, HmRecordSet *set, CommandId cid);

#endif
