/*
 * create.h
 *	  CREATE TABLE, CREATE TABLE AS and the tables in CREATE SCHEMA.
 */
#ifndef HM_DDL_CREATE_H
#define HM_DDL_CREATE_H

#include "ddl/ddl.h"

/*
 * Decide which new tables will have a rule, take our options out of their statements, and prepare
 * their parents and the targets of their foreign keys.  For a foreign table, only the parents.
 */
extern void hm_before_create(HmDdl *ddl);

/* Define and check the rules of the tables that were created, which PostgreSQL has left locked. */
extern void hm_after_create(HmDdl *ddl);

#endif
