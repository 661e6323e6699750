/*
 * budget.h
 *	  The memory that all of a backend's reads share.
 *
 * One query can scan a thousand partitions, so a limit for each scan would be no limit.  What scans
 * work with shares work_mem.
 */
#ifndef HM_BUDGET_H
#define HM_BUDGET_H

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

#endif
