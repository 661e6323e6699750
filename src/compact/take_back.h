/*
 * take_back.h
 *	  Moving the cold rows of a sorted table's heap, and its marks, back out of them.
 *
 * They become states in a run of the delta, which the next round merges into the bottom runs.  That
 * makes keys pending, so it is done as a commit of records is: with the gate in append mode, to the
 * end of the transaction.  No row is locked then, and whoever comes for one afterwards finds its
 * state.
 *
 * A key is cold if every snapshot sees its row and marks, and it has no barrier, which the round
 * after a statement removes.  So a statement that follows a row never has to look past a state.
 */
#ifndef HM_TAKE_BACK_H
#define HM_TAKE_BACK_H

#include "read/reader.h"

/* Is there perhaps something to take back, and may that be done?  The table is logged. */
extern bool hm_may_take_back(HmReader *reader);

/*
 * How far a pass over the heap, and then the marks, has got.  To begin one, zero all fields but
 * 'written_before'.
 */
typedef struct HmTakeBack
{
	TransactionId written_before; /* leave what is newer; may be invalid */
	BlockNumber next_block;
	uint64 next_marks;
	bool is_done;
	int64 keys; /* taken so far */
} HmTakeBack;

/*
 * Go on with a pass, for some tenths of a second.  The caller holds the compaction lock, no round
 * is under way, and the transaction is about to commit.  Raises ERRCODE_LOCK_NOT_AVAILABLE if the
 * gate stays shut.  'instant' is for the run, and is below the next round's watermark.
 */
extern void hm_take_back(HmReader *reader, HmTakeBack *pass, HmInstant instant, CommandId cid);

#endif
