/*
 * upsert_probe.c
 *	  Sparing MERGE a descent of the key's index for each row.
 *
 * The statement probes its keys in order, so one walk along the leaves finds the TID of each key's
 * only entry.  The plan's index scan is made to try that first.  That candidate is only a hint:
 * the row must be visible and pass the scan's conditions, or else the scan runs as it always does.
 * So does the copy of the plan that rechecks a row after a concurrent update.
 *
 * Without this, upsert() of a million records into a heap takes 19% longer (the benchmark's
 * upsert).
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relscan.h"
#include "access/tableam.h"
#include "catalog/pg_am.h"
#include "executor/executor.h"
#include "pgstat.h"
#include "utils/rel.h"

#include "staging/upsert.h"
#include "storage/leaves.h"

typedef struct LeafWalk
{
	Relation target;
	Oid key_index;
	bool started;
	ExecProcNodeMtd own_scan;
	HmLeafReader *leaves;
} LeafWalk;

/* Of the innermost statement that is running; a trigger may start another. */
static LeafWalk *current = NULL;
static ExecutorStart_hook_type next_start = NULL;

/* Several entries are left to the scan, which alone kills the dead ones. */
static bool
find_candidate(IndexScanState *scan, ItemPointer candidate)
{
	Datum key[INDEX_MAX_KEYS];
	ItemPointer tids;

	for (int i = 0; i < scan->iss_NumScanKeys; i++)
	{
		if (scan->iss_ScanKeys[i].sk_flags != 0)
			return false;
		key[i] = scan->iss_ScanKeys[i].sk_argument;
	}
	if (hm_leaf_reader_find(current->leaves, key, &tids) != 1)
		return false;
	*candidate = *tids;
	return true;
}

static bool
follow_candidate(IndexScanState *scan, ItemPointer candidate)
{
	IndexScanDesc desc = scan->iss_ScanDesc;
	ExprContext *econtext = scan->ss.ps.ps_ExprContext;
	bool again = false;

	if (!table_index_fetch_tuple(desc->xs_heapfetch, candidate, desc->xs_snapshot,
								 scan->ss.ss_ScanTupleSlot, &again, NULL))
		return false;
	ResetExprContext(econtext);
	econtext->ecxt_scantuple = scan->ss.ss_ScanTupleSlot;
	if (!ExecQual(scan->indexqualorig, econtext))
		return false;

	pgstat_count_index_scan(desc->indexRelation);
	pgstat_count_index_tuples(desc->indexRelation, 1);
	pgstat_count_heap_fetch(desc->indexRelation);
	return true;
}

/* The join wants one row at most, so each call is for the next key.  The first opens the scan. */
static TupleTableSlot *
probe(PlanState *node)
{
	IndexScanState *scan = castNode(IndexScanState, node);
	ItemPointerData candidate;

	if (scan->iss_ScanDesc == NULL || !find_candidate(scan, &candidate) ||
		!follow_candidate(scan, &candidate))
		return current->own_scan(node);
	return node->ps_ProjInfo != NULL ? ExecProject(node->ps_ProjInfo) : scan->ss.ss_ScanTupleSlot;
}

static bool
names_whole_key(const IndexScanState *scan, Oid key_index)
{
	Relation index = scan->iss_RelationDesc;

	if (RelationGetRelid(index) != key_index || index->rd_rel->relam != BTREE_AM_OID ||
		scan->iss_NumScanKeys != IndexRelationGetNumberOfKeyAttributes(index))
		return false;
	for (int i = 0; i < scan->iss_NumScanKeys; i++)
		if (scan->iss_ScanKeys[i].sk_attno != i + 1 ||
			scan->iss_ScanKeys[i].sk_subtype != index->rd_opcintype[i])
			return false;
	return true;
}

/* NULL unless the plan is a loop over probes of the index of the target's key, and no more. */
static IndexScanState *
plain_probe_of(PlanState *modify, Relation target, Oid key_index)
{
	PlanState *join = outerPlanState(modify);
	IndexScanState *scan;

	if (join == NULL || !IsA(join, NestLoopState) || !((JoinState *) join)->single_match ||
		((JoinState *) join)->joinqual != NULL || !IsA(innerPlanState(join), IndexScanState))
		return NULL;
	scan = (IndexScanState *) innerPlanState(join);
	if (scan->ss.ss_currentRelation != target || target->rd_rel->relam != HEAP_TABLE_AM_OID ||
		scan->ss.ps.qual != NULL || !names_whole_key(scan, key_index))
		return NULL;
	return scan;
}

/* ExecutorStart hook: if this is upsert()'s MERGE, put probe() in front of its index scan. */
static void
on_start(QueryDesc *query, int flags)
{
	LeafWalk *walk =
		current != NULL && !current->started && query->operation == CMD_MERGE ? current : NULL;
	IndexScanState *scan;

	(next_start != NULL ? next_start : standard_ExecutorStart)(query, flags);
	if (walk == NULL || (flags & EXEC_FLAG_EXPLAIN_ONLY))
		return;
	walk->started = true;
	scan = plain_probe_of(query->planstate, walk->target, walk->key_index);
	if (scan == NULL)
		return;
	walk->leaves = hm_leaf_reader_create(walk->target, scan->iss_RelationDesc);
	walk->own_scan = scan->ss.ps.ExecProcNodeReal;
	ExecSetExecProcNode(&scan->ss.ps, probe);
}

int
hm_upsert_execute_in_key_order(const HmUpsert *upsert, SPIPlanPtr plan, Datum *values,
							   const char *nulls)
{
	static bool hooked = false;
	LeafWalk walk = {upsert->target, upsert->spec.rule->key_index};
	LeafWalk *outer = current;
	int result;

	if (!hooked)
	{
		next_start = ExecutorStart_hook;
		ExecutorStart_hook = on_start;
		hooked = true;
	}
	current = &walk;
	PG_TRY();
	{
		result = SPI_execute_plan(plan, values, nulls, false, 0);
	}
	PG_FINALLY();
	{
		current = outer;
	}
	PG_END_TRY();
	return result;
}
