/*
 * delay.h
 *	  The cost-based delay of background workers.
 *
 * The buffer manager counts the cost, as it does for VACUUM.  But a step of compaction holds row
 * locks, so it sleeps only briefly.  The worker sleeps off the rest once the step has committed.
 */
#ifndef HM_DELAY_H
#define HM_DELAY_H

/*
 * Sleep if enough cost has built up, and the step has not yet slept all that it may.  Does nothing
 * outside a worker's step, or while an LWLock is held.  May process interrupts.
 */
extern void hm_delay_point(void);

/*
 * The sleep that the step has earned and not had, under the current settings.  It is 0 outside a
 * worker.  Whoever sizes a step by time should count this as time spent.
 */
extern int64 hm_delay_owed_us(void);

extern bool hm_delay_is_on(void);

/* For the worker: start counting for a step.  The cost limit is split among 'workers'. */
extern void hm_delay_begin(int workers);

/* For the worker, between transactions: sleep off what is owed, or a tenth of a second of it. */
extern void hm_delay_pay(void);

/* For the worker: stop counting, and forget what is still owed. */
extern void hm_delay_end(void);

#endif
