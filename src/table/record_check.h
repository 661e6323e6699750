/*
 * record_check.h
 *	  Which of a deferring table's records may wait in the delta.  See deferral.h.
 */
#ifndef HM_RECORD_CHECK_H
#define HM_RECORD_CHECK_H

#include "table/table.h"

/* Checks the records of one table.  It lives in the memory context that it was created in. */
typedef struct HmRecordCheck HmRecordCheck;

extern HmRecordCheck *hm_record_check_create(HmTable *table);

/*
 * Is the record certain to fit into the base and its indexes?  If in doubt, no.  Raises whatever
 * error an index expression or predicate would have for it in background compaction.
 */
extern bool hm_record_can_wait(HmRecordCheck *check, HeapTuple record);

/* The most that a value of 'size' raw bytes can take up in a base row, once that is toasted */
extern Size hm_stored_bytes(Form_pg_attribute column, Size size);

/* The most that a base row's header can take up */
extern Size hm_header_bytes(TupleDesc desc);

#endif
