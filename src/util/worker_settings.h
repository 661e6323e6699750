/*
 * worker_settings.h
 *	  The settings by which administrators steer background work.
 */
#ifndef HM_WORKER_SETTINGS_H
#define HM_WORKER_SETTINGS_H

extern bool hm_auto_compact;
extern int hm_worker_mem;	 /* in kB, or -1 for maintenance_work_mem */
extern double hm_cost_delay; /* in ms */
extern int hm_cost_limit;

extern void hm_define_worker_settings(void);

/* How many workers the cluster may have.  That is 0 while hudimerge.auto_compact is off. */
extern int hm_worker_limit(void);

#endif
