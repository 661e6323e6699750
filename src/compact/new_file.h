/*
 * new_file.h
 *	  Keeping a table's indexes right if SET TABLESPACE is rolled back.
 */
#ifndef HM_NEW_FILE_H
#define HM_NEW_FILE_H

#include "utils/relcache.h"

/*
 * Call before a fold.  SET TABLESPACE gives the table a new file, but not its indexes, so after a
 * rollback they would keep the entries of rows that went with that file.  This rebuilds each index
 * whose file would outlast the table's.
 */
extern void hm_indexes_follow_file(Relation rel);

#endif
