/*
 * on_shard.h
 *	  A shard's side of hm_call_shards().
 */
#ifndef HM_CITUS_ON_SHARD_H
#define HM_CITUS_ON_SHARD_H

extern void hm_install_shard_planner(void);

#endif
