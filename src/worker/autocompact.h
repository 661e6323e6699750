/*
 * autocompact.h
 *	  What the background worker does to a table.
 *
 * Call these outside any transaction: they start and commit their own.
 */
#ifndef HM_AUTOCOMPACT_H
#define HM_AUTOCOMPACT_H

#include "nodes/pg_list.h"

/* In ascending order of activity, so that Max() combines two results */
typedef enum HmAutocompactResult
{
	HM_NOTHING_TO_DO,
	HM_WAITING, /* there may be work, but it is not due or cannot be done now */
	HM_WORKED	/* a step was taken, and more may be due */
} HmAutocompactResult;

/*
 * List the OIDs of the database's hudimerge tables, except temporary ones, in the current memory
 * context.  They are not locked, and may be gone by the time they are used.
 */
extern List *hm_tables_to_autocompact(void);

/*
 * Take one step of compaction and one of history clean-up, if they are due.  Skips the table rather
 * than wait for its lock or its compaction lock.
 *
 * An error in those steps is logged and recorded as the table's last failure.  Only an error in
 * recording it is raised.
 */
extern HmAutocompactResult hm_autocompact_table(Oid relid);

#endif
