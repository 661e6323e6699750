/*
 * record_set.h
 *	  Copies of one table's records: taken in arrival order, then sorted by key and precombined.
 */
#ifndef HM_RECORD_SET_H
#define HM_RECORD_SET_H

#include "storage/entry.h"
#include "table/table.h"

typedef struct HmRecordSet
{
	const HmTable *table;
	int64 count;
	Size bytes;
	bool closed;

	/* Once it is closed */
	int64 received; /* the count before precombining */
	HmTally dropped;

	/* Private */
	MemoryContext context;
	struct HmSetRecord **items;
	int64 capacity;
	char *arena;
	Size arena_left;
	int64 first_step;
	HmEntry entry;
} HmRecordSet;

extern void hm_record_set_init(HmRecordSet *set, const HmTable *table, MemoryContext context);

/* Returns how much memory the record takes. */
extern Size hm_record_set_add(HmRecordSet *set, const HmRecord *record);

/* Sort and precombine it, and take its steps.  An error leaves it as it was. */
extern void hm_record_set_close(HmRecordSet *set);

/* Record 'i' of a closed set.  The entry lasts until the next call, its data as long as the set. */
extern HmEntry *hm_record_set_entry(HmRecordSet *set, int64 i);

/* Where the records of the key at 'start' end */
extern int64 hm_record_set_end_of_key(const HmRecordSet *set, int64 start);

#endif
