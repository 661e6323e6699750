/*
 * worker.h
 *	  The background worker that compacts a database's tables.
 */
#ifndef HM_WORKER_H
#define HM_WORKER_H

/* From now on, this backend calls for the worker when it meets pending records. */
extern void hm_worker_init(void);

#endif
