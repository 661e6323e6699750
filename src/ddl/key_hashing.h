/*
 * key_hashing.h
 *	  Commands that change how a key's type is hashed, without naming the table.
 */
#ifndef HM_DDL_KEY_HASHING_H
#define HM_DDL_KEY_HASHING_H

#include "ddl/ddl.h"

/*
 * If the command creates, alters or drops an operator class or family that could matter, record how
 * each table's key is hashed.  Locks each table briefly, in AccessShareLock.
 */
extern void hm_before_operator_class(HmDdl *ddl);

/* Rebuild, under AccessExclusiveLock, the storage of tables whose key now hashes differently. */
extern void hm_after_operator_class(HmDdl *ddl);

/*
 * Rebuild the storage of the tables whose key contains a row type that gained or lost an attribute.
 * A composite's hash covers every attribute, even a NULL one.
 */
extern void hm_follow_row_types(HmDdl *ddl);

#endif
