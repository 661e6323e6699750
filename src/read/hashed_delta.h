/*
 * hashed_delta.h
 *	  A hash table of a whole delta, for merging base rows as a scan comes by them.
 *
 * An overlay costs a probe of the primary key for each pending key.  With many pending, it is
 * cheaper to hash the key of every base row.  The table takes ten bytes for an entry, which stays
 * on its page unless there is memory to spare.
 */
#ifndef HM_HASHED_DELTA_H
#define HM_HASHED_DELTA_H

#include "port/atomics.h"

#include "read/overlay.h"

typedef struct HmHashedDelta HmHashedDelta;

/*
 * Load the reader's whole delta into a child of the current memory context.  The reader must stay
 * open as long as the result is used.
 *
 * Returns NULL if the scan should use an overlay: the key hashes badly, too little is pending for a
 * base of this size, the delta exceeds the memory budget, or this transaction has left a barrier.
 */
extern HmHashedDelta *hm_hashed_delta_create(HmReader *reader, BlockNumber base_pages);

/*
 * Load the delta again, ignoring the memory budget, for a scan that is already committed to
 * hashing. hm_hashed_delta_create() must have succeeded under an equal snapshot, here or in another
 * participant of the scan; otherwise this may raise an internal error.
 */
extern HmHashedDelta *hm_hashed_delta_recreate(HmReader *reader);

/*
 * Find which of a page's visible rows may have pending records.  The caller holds a pin on the
 * page.  The result is a bitmap of offsets for hm_page_has(), valid until the next call.
 */
extern const uint64 *hm_hashed_delta_screen(HmHashedDelta *delta, Page page,
											const OffsetNumber *offsets, int count);

/*
 * Merge a base row that the last screening flagged.  'slot' holds it, and afterwards holds the
 * key's row, which may be the same.  Returns false if the key is deleted.  May raise a
 * serialization failure.
 */
extern bool hm_hashed_delta_merge(HmHashedDelta *delta, TupleTableSlot *slot);

/*
 * Move '*position', which starts at -1, to the next key that has a row but no base row, and put
 * that in 'slot'.  Call it only once the whole base has been scanned: any key that was not met is
 * taken to be new.
 */
extern bool hm_hashed_delta_rest(HmHashedDelta *delta, int64 *position, ScanDirection direction,
								 TupleTableSlot *slot);

/*
 * The participants of a parallel scan each meet only some keys.  They pool those in a shared bitmap
 * of hm_hashed_delta_met_words() words, initially zero: "tell" adds this process's keys to it, and
 * "learn" copies everyone's back.  Equal snapshots number the entries alike.
 */
extern int hm_hashed_delta_met_words(const HmHashedDelta *delta);
extern void hm_hashed_delta_tell_met(const HmHashedDelta *delta, pg_atomic_uint32 *words);
extern void hm_hashed_delta_learn_met(HmHashedDelta *delta, pg_atomic_uint32 *words);

/* The same knowledge, to outlast the hash table.  Restoring it frees it. */
extern uint32 *hm_hashed_delta_save_met(const HmHashedDelta *delta, MemoryContext context);
extern void hm_hashed_delta_restore_met(HmHashedDelta *delta, uint32 *met);

extern void hm_hashed_delta_free(HmHashedDelta *delta);

#endif
