/*
 * dump_extras.h
 *	  Floors and rejected records, as rows of hudimerge.dumped_marks.
 */
#ifndef HM_DUMP_EXTRAS_H
#define HM_DUMP_EXTRAS_H

#include "nodes/execnodes.h"

/* Add the table's own floor to the result, if it has one.  The caller has checked the rights. */
extern void hm_dump_floor(Relation rel, ReturnSetInfo *result);
extern void hm_restore_floor(Relation rel, const Datum *values, const bool *isnull);

/* These check the user's rights and lock the table, which may be an ordinary one. */
extern void hm_dump_rejected(Oid relid, ReturnSetInfo *result);
extern void hm_restore_rejected(Oid relid, const Datum *values, const bool *isnull);

#endif
