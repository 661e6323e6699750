/*
 * distributed.h
 *	  What Citus's catalog says about a table.  Without Citus, no table is distributed.
 */
#ifndef HM_DISTRIBUTED_H
#define HM_DISTRIBUTED_H

#include "access/attnum.h"

/*
 * Are the table's rows in shards?  That goes for a reference table too.  The relation itself is
 * then empty, or has what it had when it was distributed.
 */
extern bool hm_is_distributed(Oid relid);

/* The column that chooses a row's shard.  InvalidAttrNumber if there is none, or only one shard. */
extern AttrNumber hm_distribution_column(Oid relid);

/* Is this node the one that changes the metadata of which the others have copies? */
extern bool hm_is_coordinator(void);

#endif
