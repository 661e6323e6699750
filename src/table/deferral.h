/*
 * deferral.h
 *	  Which records may wait in the delta.
 *
 * No read may raise an error because of a pending record.  A record that could, or that is likely
 * to fail in compaction, is merged on write, where the error reaches its sender.  What an index
 * makes of a value cannot always be foreseen: see compact/unfoldable.h for the rest.
 */
#ifndef HM_DEFERRAL_H
#define HM_DEFERRAL_H

#include "table/table.h"

/* False under the catalog of release 1.0, whose tables have nothing that names their layout. */
extern bool hm_extension_is_updated(void);

/*
 * Decide whether the table defers and whether its base is sorted, and set its fields from
 * merges_on_write_because to indexes_run_user_code.  The caller acts as the table's owner.
 */
extern void hm_decide_deferral(HmTable *table, Relation rel);

#endif
