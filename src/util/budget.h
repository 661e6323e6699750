/*
 * budget.h
 *	  The memory that all of a backend's reads share.
 *
 * One query can scan a thousand partitions, so a limit for each scan would be no limit.  What scans
 * work with shares work_mem.  What is kept from one statement to the next shares three quarters as
 * much again.
 */
#ifndef HM_BUDGET_H
#define HM_BUDGET_H

#include "datatype/timestamp.h"
#include "lib/ilist.h"

/* A part of the working memory.  It is given back when the context that it was begun in goes. */
typedef struct HmShare
{
	Size bytes;
	MemoryContextCallback on_free;
} HmShare;

/* 'share' must last as long as the current memory context. */
extern void hm_share_begin(HmShare *share);

/* The first refuses to go past work_mem.  The second is for memory that cannot spill. */
extern bool hm_share_try_add(HmShare *share, Size bytes);
extern void hm_share_add(HmShare *share, Size bytes);

extern Size hm_shares_total(void);

/* Something that makes reads quicker, and that they can do without. */
typedef struct HmKept
{
	void (*drop)(void *arg); /* frees it, to make room for another */
	void *arg;

	Size bytes; /* 0 unless it is being kept */
	TimestampTz used_at;
	dlist_node node;
	MemoryContextCallback on_free;
} HmKept;

/* The result is allocated in 'context', and is forgotten when that goes. */
extern HmKept *hm_kept_create(MemoryContext context, void (*drop)(void *arg), void *arg);

/* Drops what has been idle for a while, and so nothing that this statement has added or used. */
extern bool hm_kept_make_room(Size bytes);
extern void hm_kept_add(HmKept *kept, Size bytes);
extern void hm_kept_use(HmKept *kept);

#endif
