/*
 * convert_storage.h
 *	  Giving heaps our access method without rewriting them.
 */
#ifndef HM_DDL_CONVERT_STORAGE_H
#define HM_DDL_CONVERT_STORAGE_H

#include "nodes/pg_list.h"

/*
 * The OIDs of the ordinary tables that hold a table's rows and do not use hudimerge: the table
 * itself, or its partitions.  Raises an error unless the user may convert each of them.  The caller
 * has the table in AccessExclusiveLock, and its partitions are locked likewise.
 */
extern List *hm_heaps_to_convert(Oid relid);

/* Change the access method of those tables, which must not be open, and make that visible. */
extern void hm_convert_heaps(List *relids);

#endif
