/*
 * compat.h
 *	  The differences between PostgreSQL 15, 16, 17 and 18 that more than one file meets.
 *
 * The code is written for the newest; older versions are given its names and signatures here.
 */
#ifndef HM_COMPAT_H
#define HM_COMPAT_H

#include "access/genam.h"
#include "access/tableam.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "storage/lock.h"
#include "utils/acl.h"

#if PG_VERSION_NUM < 150000
#error "hudimerge needs PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#define HM_PGSTAT_COUNTER(status, name) ((status)->counts.name)
#define hm_function_aclcheck(function, role)                                                       \
	object_aclcheck(ProcedureRelationId, function, role, ACL_EXECUTE)
#define hm_owns_relation(relid, role) object_ownercheck(RelationRelationId, relid, role)
#define hm_attribute_map(from, to) build_attrmap_by_name(from, to, false)
#define hm_insert_index_tuples(result, slot, estate, which)                                        \
	ExecInsertIndexTuples(result, slot, estate, false, false, NULL, NIL, (which) == TU_Summarizing)
#else
typedef bool TU_UpdateIndexes;
#define TU_None false
#define TU_All true
#define HM_PGSTAT_COUNTER(status, name) ((status)->t_counts.t_##name)
#define RelFileLocator RelFileNode
#define relNumber relNode
#define HeapTupleHeaderAdvanceConflictHorizon HeapTupleHeaderAdvanceLatestRemovedXid
#define RelFileLocatorEquals RelFileNodeEquals
#define rd_locator rd_node
#define relation_set_new_filelocator relation_set_new_filenode
#define hm_function_aclcheck(function, role) pg_proc_aclcheck(function, role, ACL_EXECUTE)
#define hm_owns_relation(relid, role) pg_class_ownercheck(relid, role)
#define hm_attribute_map(from, to) build_attrmap_by_name(from, to)
#define hm_insert_index_tuples(result, slot, estate, which)                                        \
	ExecInsertIndexTuples(result, slot, estate, false, false, NULL, NIL)
#endif

#if PG_VERSION_NUM >= 170000
#define hm_lock_is_held_by_me(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define hm_lock_is_held_by_me(tag, mode) LockHeldByMe(tag, mode)
#endif

#if PG_VERSION_NUM >= 180000
#define hm_vacuum_delay_point() vacuum_delay_point(false)
#define HM_NORETURN pg_noreturn
#define hm_executor_run(query) ExecutorRun(query, ForwardScanDirection, 0)
#define hm_try_wait_for_xact(xid) ConditionalXactLockTableWait(xid, false)
#define hm_primary_key_index(rel) RelationGetPrimaryKeyIndex(rel, false)
#define hm_index_beginscan(rel, index, snapshot, nkeys)                                            \
	index_beginscan(rel, index, snapshot, NULL, nkeys, 0)
#else
#define HM_NORETURN pg_attribute_noreturn()
#define hm_vacuum_delay_point() vacuum_delay_point()
#define ri_CheckConstraintExprs ri_ConstraintExprs
#define hm_executor_run(query) ExecutorRun(query, ForwardScanDirection, 0, true)
#define hm_try_wait_for_xact(xid) ConditionalXactLockTableWait(xid)
#define hm_primary_key_index(rel) RelationGetPrimaryKeyIndex(rel)
#define hm_index_beginscan(rel, index, snapshot, nkeys)                                            \
	index_beginscan(rel, index, snapshot, nkeys, 0)
#endif

#endif
