/*
 * publication.h
 *	  Folding the tables that a command adds to a publication.
 */
#ifndef HM_DDL_PUBLICATION_H
#define HM_DDL_PUBLICATION_H

#include "ddl/ddl.h"

/* Before CREATE or ALTER PUBLICATION, or SET SCHEMA: note which tables are published already. */
extern void hm_before_publish(HmDdl *ddl);

/*
 * Fold the newly published tables, under ShareRowExclusiveLock.  This comes after the command,
 * because only then is it known which they are, and that the user may publish them.
 */
extern void hm_after_publish(HmDdl *ddl);

#endif
