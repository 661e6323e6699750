/*
 * autocompact.h
 *	  What the background worker does to a table.  Each call is a transaction of its own.
 */
#ifndef HM_AUTOCOMPACT_H
#define HM_AUTOCOMPACT_H

#include "nodes/pg_list.h"

typedef enum HmAutocompactResult
{
	HM_NOTHING_TO_DO,
	HM_WAITING,
	HM_WORKED
} HmAutocompactResult;

/* Their OIDs, in the current memory context. */
extern List *hm_tables_to_autocompact(void);

/*
 * One step of whatever is due, with 'expire' the dropping of old tombstones too.  An error is
 * logged and kept with the table, and not raised.
 */
extern HmAutocompactResult hm_autocompact_table(Oid relid, bool expire);

#endif
