/*
 * worker.h
 *	  The background worker that compacts a database's tables.
 */
#ifndef HM_WORKER_H
#define HM_WORKER_H

/* Define the settings.  From now on, this backend calls for a worker when it needs one. */
extern void hm_worker_init(void);

#endif
