/*
 * truncate_event.h
 *	  A delete event for every key of a table.
 */
#ifndef HM_TRUNCATE_EVENT_H
#define HM_TRUNCATE_EVENT_H

#include "utils/jsonb.h"

/*
 * Do what hudimerge.truncate_event() does, its checks included.  'ordering' has a field for each
 * ordering column.  It takes ExclusiveLock on the table and its partitions.
 */
extern void hm_truncate_event(Oid relid, Jsonb *ordering);

#endif
