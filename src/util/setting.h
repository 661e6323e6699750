/*
 * setting.h
 *	  Changing a setting for a while.
 */
#ifndef HM_SETTING_H
#define HM_SETTING_H

#include "utils/guc.h"

/* Set a parameter until the current GUC nest level ends; see NewGUCNestLevel(). */
static inline void
hm_set_for_now(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
}

#endif
