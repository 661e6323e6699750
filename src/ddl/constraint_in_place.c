/*
 * constraint_in_place.c
 *	  Writing a rule constraint under SHARE UPDATE EXCLUSIVE, for the compaction options.
 *
 * The options that only say when to compact take the same lock as a heap's autovacuum options.
 * ALTER TABLE would replace the constraint under a stronger one, because running statements keep an
 * array of the table's CHECK constraints.  They depend only on the number and order of those, so
 * the expression can be updated in pg_constraint.  A table with no CHECK constraint has no such
 * array, and can be given its first.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/heap.h"
#include "catalog/indexing.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "ddl/constraint_in_place.h"
#include "rule/constraint.h"

/*
 * Overwrite the rule constraint's expression in pg_constraint.  The compaction options name no
 * column and no object, so pg_depend needs no change.
 */
static void
replace_expression(Relation rel, Node *raw)
{
	Oid constraint =
		get_relation_constraint_oid(RelationGetRelid(rel), HM_RULE_CONSTRAINT_NAME, false);
	Relation catalog = table_open(ConstraintRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(constraint));
	ParseState *pstate = make_parsestate(NULL);
	Node *cooked;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for constraint %u", constraint);
	addNSItemToQuery(pstate,
					 addRangeTableEntryForRelation(pstate, rel, AccessShareLock, NULL, false, true),
					 true, true, true);
	cooked = transformExpr(pstate, copyObject(raw), EXPR_KIND_CHECK_CONSTRAINT);
	assign_expr_collations(pstate, cooked);

	tuple = heap_modify_tuple_by_cols(
		tuple, RelationGetDescr(catalog), 1, (int[]){Anum_pg_constraint_conbin},
		(Datum[]){CStringGetTextDatum(nodeToString(cooked))}, (bool[]){false});
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	InvokeObjectPostAlterHook(ConstraintRelationId, constraint, 0);
	table_close(catalog, RowExclusiveLock);
}

bool
hm_write_constraint_in_place(Oid relid, Constraint *rule_constraint)
{
	Relation rel = relation_open(relid, NoLock);
	const ConstrCheck *old = hm_find_rule_constraint(rel);
	bool possible = old != NULL
						? old->ccnoinherit == rule_constraint->is_no_inherit
						: rel->rd_rel->relchecks == 0 && rel->rd_rel->relkind == RELKIND_RELATION;
	List *relids = rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE && possible
					   ? find_all_inheritors(relid, ShareUpdateExclusiveLock, NULL)
					   : list_make1_oid(relid);
	bool exists = old != NULL;
	ListCell *cell;

	Assert(rule_constraint->contype == CONSTR_CHECK);

	relation_close(rel, NoLock);
	if (!possible)
		return false;

	foreach (cell, relids)
	{
		rel = relation_open(lfirst_oid(cell), NoLock);
		if (exists)
			replace_expression(rel, rule_constraint->raw_expr);
		else
			AddRelationNewConstraints(rel, NIL, list_make1(rule_constraint), false, true, false,
									  NULL);
		CacheInvalidateRelcache(rel);
		relation_close(rel, NoLock);
	}
	CommandCounterIncrement();
	return true;
}
