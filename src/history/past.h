/*
 * past.h
 *	  A table as it was at an instant: its base, with later events undone and earlier records
 *	  merged.
 */
#ifndef HM_PAST_H
#define HM_PAST_H

#include "read/merged.h"
#include "storage/history.h"

typedef struct HmPastKey
{
	const Datum *key;
	HeapTuple base; /* its version in the heap now, or NULL */
	ItemPointerData base_root;

	/*
	 * Was its row at the instant the one that is stored now, in the heap or in a state?  Then 'row'
	 * may be NULL for a row in a state, unless the walk's range names keys.
	 */
	bool is_unchanged;
	HeapTuple row;		  /* at the instant, or NULL */
	HmInstant changed_at; /* by the first stored event to change its row since, if any */
	bool has_other_marks; /* stored events have changed its marks since */
	List *marks;		  /* at the instant, if has_other_marks */
} HmPastKey;

/*
 * Visit, in key order, each key whose row or marks at the instant may differ from the stored ones.
 * The caller has checked that the instant is retained, and has folded everything into the heap. The
 * visitor runs in a memory context that is reset afterwards.
 */
extern void hm_visit_past(HmReader *reader, HmInstant instant,
						  void (*visit)(const HmPastKey *past, void *arg), void *arg);

typedef struct HmPastWalk HmPastWalk;

/*
 * The same a key at a time, at the range's 'until', in the current memory context.  If the range
 * names keys, it goes through exactly those.  'except' is NULL, or has tuples with keys in key
 * order, which are returned too, and as if they had no row.
 */
extern HmPastWalk *hm_past_walk_begin(HmReader *reader, const HmHistoryRange *range,
									  HmRowStore *except);

/* Fill in the next key's past, which lasts until the next call, or return false. */
extern bool hm_past_walk_next(HmPastWalk *walk, HmPastKey *past);
extern void hm_past_walk_end(HmPastWalk *walk);

#endif
