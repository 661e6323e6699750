/*
 * side_effects.h
 *	  What a command does to hudimerge tables that it does not name.
 */
#ifndef HM_DDL_SIDE_EFFECTS_H
#define HM_DDL_SIDE_EFFECTS_H

#include "ddl/ddl.h"

/*
 * Install the object access hook, once for the backend.  Outside a command, it only deletes the
 * rejected records and the floor of a table that is dropped.
 */
extern void hm_install_object_hook(void);

/*
 * At the end of a command, raise an error if a surviving table has lost its rule constraint, its
 * key or a savepoint, or if a changed function no longer fits a rule that uses it.
 */
extern void hm_check_side_effects(HmDdl *ddl);

#endif
