/*
 * watch.h
 *	  The tables for which backends have lately called a worker.
 *
 * Workers look at these often, however many other tables there are.  The list is only a hint: a
 * table that it has no room for is found by the next survey of them all.
 */
#ifndef HM_WORKER_WATCH_H
#define HM_WORKER_WATCH_H

#include "nodes/pg_list.h"

/* Have a table of this database watched for the next few seconds.  It must not be temporary. */
extern void hm_watch_table(Oid relid);

/* The OIDs of this database's watched tables, which may be gone by now. */
extern List *hm_watched_tables(void);

#endif
