/*
 * entry_array.h
 *	  A whole delta, with its entries numbered, to be read in any order.
 *
 * The loose entries, and as many blocks as there is room for, stay in memory.  Any other block is
 * read again when it is needed, and kept until another of its run is.
 */
#ifndef HM_ENTRY_ARRAY_H
#define HM_ENTRY_ARRAY_H

#include "read/reader.h"

typedef struct HmEntryArray HmEntryArray;

/* The least memory that the array takes */
extern Size hm_entry_array_size(const HmReader *reader, const HmBacklog *backlog);

/*
 * Read the delta into the current memory context, with 'spare' bytes for keeping blocks.  'visit'
 * is shown each entry in the order of their numbers, which equal snapshots agree on.  Entries that
 * are known to be folded may be left out.
 */
extern HmEntryArray *hm_entry_array_load(HmReader *reader, Size spare, HmEntryVisitor visit,
										 void *arg);

/* Fill in an entry.  Returns false if its tuple lasts only until the next call. */
extern bool hm_entry_array_get(HmEntryArray *array, int32 number, HmEntry *entry);

/* Ask the CPU for an entry that is about to be read. */
extern void hm_entry_array_prefetch(HmEntryArray *array, int32 number);

#endif
