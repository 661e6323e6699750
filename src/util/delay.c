/*
 * delay.c
 *	  Sleeping in proportion to VacuumCostBalance.
 *
 * vacuum_delay_point() would go by VACUUM's settings, and puts no bound on the total.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/pmsignal.h"
#include "utils/wait_event.h"

#include "util/delay.h"
#include "util/worker_settings.h"

/* A step sleeps for no longer than this in all, while it holds its locks. */
#define MAX_SLEEP_IN_STEP_US 100000

#define MAX_SLEEP_AT_ONCE_US 100000

static int sharers = 0;			/* workers that share the cost limit; 0 while nothing is counted */
static int64 sleep_left_us = 0; /* how much longer the step may sleep */

static double
microseconds_per_cost(void)
{
	return hm_cost_delay * 1000 * sharers / hm_cost_limit;
}

int64
hm_delay_owed_us(void)
{
	return (int64) (VacuumCostBalance * microseconds_per_cost());
}

/* Sleep for what is owed, up to 'most_us', and take that off the balance.  Returns the time. */
static int64
sleep_off(int64 most_us)
{
	int64 sleep_us = Min(hm_delay_owed_us(), most_us);

	if (sleep_us <= 0)
		return 0;

	/* A latch would not do: writers set it, and its timeout is in whole milliseconds. */
	pgstat_report_wait_start(WAIT_EVENT_VACUUM_DELAY);
	pg_usleep(sleep_us);
	pgstat_report_wait_end();
	VacuumCostBalance -= (int) ceil((double) sleep_us / microseconds_per_cost());
	if (!PostmasterIsAlive())
		proc_exit(1);
	CHECK_FOR_INTERRUPTS();
	return sleep_us;
}

void
hm_delay_point(void)
{
	if (sleep_left_us > 0 && (int64) VacuumCostBalance * sharers >= hm_cost_limit &&
		INTERRUPTS_CAN_BE_PROCESSED())
		sleep_left_us -= sleep_off(sleep_left_us);
}

bool
hm_delay_is_on(void)
{
	return sharers > 0;
}

void
hm_delay_begin(int workers)
{
	VacuumCostActive = hm_cost_delay > 0;
	VacuumCostBalance = 0;
	sharers = VacuumCostActive ? workers : 0;
	sleep_left_us = VacuumCostActive ? MAX_SLEEP_IN_STEP_US : 0;
}

void
hm_delay_pay(void)
{
	(void) sleep_off(MAX_SLEEP_AT_ONCE_US);
}

void
hm_delay_end(void)
{
	VacuumCostActive = false;
	VacuumCostBalance = 0;
	sharers = 0;
	sleep_left_us = 0;
}
