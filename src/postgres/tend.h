/*
 * tend.h
 *	  What the background worker does to a table.  Each call is a transaction of its own.
 */
#ifndef HM_TEND_H
#define HM_TEND_H

#include "nodes/pg_list.h"

typedef enum HmTending
{
	HM_NOTHING_TO_DO,
	HM_WAITING,
	HM_WORKED
} HmTending;

/* Their OIDs, in the current memory context. */
extern List *hm_tables_to_tend(void);

/*
 * One step of whatever is due, with 'expire' the dropping of old tombstones too.  An error is
 * logged and kept with the table, and not raised.
 */
extern HmTending hm_tend_table(Oid relid, bool expire);

#endif
