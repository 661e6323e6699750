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

/* Memory that counts against work_mem.  It stops counting when its context is reset or deleted. */
typedef struct HmShare
{
	Size bytes;
	MemoryContextCallback on_free;
} HmShare;

/* Start an empty share in the current memory context.  'share' must last as long as that does. */
extern void hm_share_begin(HmShare *share);

/* Count more bytes, unless that would take all shares past work_mem; then return false. */
extern bool hm_share_try_add(HmShare *share, Size bytes);

/* Count more bytes whatever the total is, for memory that cannot spill. */
extern void hm_share_add(HmShare *share, Size bytes);

/* The bytes in all of this backend's shares. */
extern Size hm_shares_total(void);

/* A cached object that is kept across statements, and can be dropped to make room for another. */
typedef struct HmKept
{
	void (*drop)(void *arg); /* frees it, to make room for another */
	void *arg;

	Size bytes; /* 0 unless it is being kept */
	TimestampTz used_at;
	dlist_node node;
	MemoryContextCallback on_free;
} HmKept;

/*
 * Allocate an entry, with no bytes yet, in 'context'.  When that is reset or deleted, the entry
 * stops counting, and 'drop' is not called.
 */
extern HmKept *hm_kept_create(MemoryContext context, void (*drop)(void *arg), void *arg);

/*
 * Drop the least recently used entries until 'bytes' more fit, and return whether they do.  Only
 * entries that have been idle for a second are dropped, so never one that this statement used.
 */
extern bool hm_kept_make_room(Size bytes);

/* Start counting an entry that has no bytes yet.  This does not check the limit. */
extern void hm_kept_add(HmKept *kept, Size bytes);

/* Note that this statement uses an entry that is being kept. */
extern void hm_kept_use(HmKept *kept);

#endif
