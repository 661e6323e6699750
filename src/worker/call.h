/*
 * call.h
 *	  How a backend asks for a worker.
 *
 * The folders above this one reach it through hm_table_wants_compactor() and
 * hm_table_wake_compactor().
 */
#ifndef HM_CALL_H
#define HM_CALL_H

/* From now on, this backend calls for a worker when it meets pending records. */
extern void hm_start_calling_workers(void);

/* For a worker, which has no need to. */
extern void hm_stop_calling_workers(void);

#endif
