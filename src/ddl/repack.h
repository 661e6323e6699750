/*
 * repack.h
 *	  Refusing pg_repack.
 */
#ifndef HM_DDL_REPACK_H
#define HM_DDL_REPACK_H

#include "ddl/ddl.h"

/* Raise an error if this is pg_repack's trigger, on a hudimerge table that has a key. */
extern void hm_before_create_trigger(HmDdl *ddl);

#endif
