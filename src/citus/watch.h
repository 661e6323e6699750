/*
 * watch.h
 *	  Noticing that Citus has put a table's rows somewhere else.
 */
#ifndef HM_CITUS_WATCH_H
#define HM_CITUS_WATCH_H

/* Install the hooks, if Citus is loaded.  Call it last, so that its commit callback runs first. */
extern void hm_citus_init(void);

#endif
