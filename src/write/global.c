/*
 * global.c
 *	  Finding a global key's partition, and moving its row to another.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "rule/columns.h"
#include "rule/find_key.h"
#include "storage/marks.h"
#include "storage/side_table.h"
#include "table/activity.h"
#include "table/cache.h"
#include "table/counters.h"
#include "table/locks.h"
#include "table/xact.h"
#include "write/append.h"
#include "write/convert.h"
#include "write/global.h"
#include "write/journal.h"
#include "write/settle.h"

/* One key among the partitions */
typedef struct Search
{
	List *leaves; /* open; the first is the one that the search began from */
	Oid root;
	const Datum *key;
	uint64 hash;
	bool is_locked;
	bool found_row;
} Search;

/* Does the partition have the rule's key?  While a table is being restored, some have no key. */
static bool
shares_key(Relation leaf, const HmRule *rule)
{
	const HmTable *table = hm_is_table(leaf) ? hm_table_get(leaf) : NULL;

	if (table == NULL || !hm_table_has_key(table))
		return false;
	for (int i = 0; i < rule->nkeys; i++)
		if (strcmp(hm_column_name(rule->desc, rule->key[i]),
				   hm_column_name(table->rule->desc, table->rule->key[i])) != 0)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("partition \"%s\" indexes the merge key's columns in another order",
						   RelationGetRelationName(leaf)),
					errhint("Create the index on the partitioned table."));
	return true;
}

/*
 * Open the partitions that share the key, with RowExclusiveLock on them and on the topmost table.
 * They are listed once for each command.
 */
static Search
begin_search(Relation rel, const Datum *key, CommandId cid)
{
	HmTable *table = hm_table_get(rel);
	HmTableXact *table_xact = hm_table_xact(table->relid);
	Search search = {list_make1(rel), .key = key, .hash = hm_key_hash(table->key, key)};
	ListCell *cell;

	if (table_xact->family == NIL || table_xact->family_cid != cid)
	{
		Oid root = hm_root_of_rule(table->relid);
		MemoryContext caller;
		List *family;

		LockRelationOid(root, RowExclusiveLock);
		family = find_all_inheritors(root, RowExclusiveLock, NULL);
		list_free(table_xact->family);
		caller = MemoryContextSwitchTo(TopTransactionContext);
		table_xact->family = get_rel_relkind(root) == RELKIND_PARTITIONED_TABLE
								 ? list_copy(family)
								 : list_make1_oid(root);
		MemoryContextSwitchTo(caller);
		table_xact->family_root = root;
		table_xact->family_cid = cid;
	}

	search.root = table_xact->family_root;
	foreach (cell, list_copy(table_xact->family))
	{
		Relation leaf = lfirst_oid(cell) != table->relid
							? try_table_open(lfirst_oid(cell), RowExclusiveLock)
							: NULL;

		if (leaf != NULL && shares_key(leaf, table->rule))
			search.leaves = lappend(search.leaves, leaf);
		else if (leaf != NULL)
			table_close(leaf, NoLock);
	}
	return search;
}

/* Take or release the key's insertion lock on the topmost table. */
static void
set_lock(Search *search, bool wanted)
{
	if (wanted && !search->is_locked)
		hm_lock_key_insertion(search->root, search->hash, true);
	else if (!wanted && search->is_locked)
		hm_unlock_key_insertion(search->root, search->hash);
	search->is_locked = wanted;
}

static void
end_search(Search *search)
{
	ListCell *cell;

	set_lock(search, false);
	for_each_from (cell, search->leaves, 1)
		table_close(lfirst(cell), NoLock);
}

/*
 * Set 'found_row' for one partition.  If another transaction is writing the key there, release the
 * search's lock, wait for it, and return false.
 */
static bool
look_in(Search *search, Relation leaf)
{
	HmClaim claim;
	bool is_quiet;

	hm_claim_begin(&claim, leaf, hm_table_get(leaf));
	is_quiet = hm_claim_key(&claim, search->key, LockWaitSkip);
	search->found_row = is_quiet && claim.base != NULL;
	if (!is_quiet)
	{
		set_lock(search, false);
		hm_claim_key(&claim, search->key, LockWaitBlock);
	}
	hm_claim_end(&claim);
	return is_quiet;
}

static List *
marks_in(Relation leaf, const Datum *key)
{
	const HmTable *table = hm_table_get(leaf);

	return hm_table_may_have_marks(table) ? hm_marks_get(table->store, key, SnapshotSelf) : NIL;
}

/*
 * The partition that has the key's row or marks, or else the first.  If the key has no row, the
 * search's lock is held on return.
 */
static Relation
find_holder(Search *search)
{
	ListCell *cell;

	do
	{
		set_lock(search, true);
		foreach (cell, search->leaves)
		{
			if (!look_in(search, lfirst(cell)))
				break;
			if (search->found_row)
			{
				set_lock(search, false);
				return lfirst(cell);
			}
		}
	} while (!search->is_locked);

	foreach (cell, search->leaves)
		if (marks_in(lfirst(cell), search->key) != NIL)
			return lfirst(cell);
	return linitial(search->leaves);
}

/* The partition whose bounds a row of 'holder' fits.  Raises an error if there is none. */
static Relation
find_place(const Search *search, Relation holder, HeapTuple row)
{
	EState *estate = CreateExecutorState();
	Relation found = NULL;
	ListCell *cell;

	foreach (cell, list_concat(list_make1(holder), search->leaves))
	{
		Relation leaf = lfirst(cell);
		ResultRelInfo *result = makeNode(ResultRelInfo);
		TupleTableSlot *slot =
			ExecInitExtraTupleSlot(estate, RelationGetDescr(leaf), &TTSOpsHeapTuple);

		InitResultRelInfo(result, leaf, 0, NULL, 0);
		ExecStoreHeapTuple(hm_convert_row(row, RelationGetDescr(holder), RelationGetDescr(leaf)),
						   slot, false);
		if (!leaf->rd_rel->relispartition || ExecPartitionCheck(result, slot, estate, false))
		{
			found = leaf;
			break;
		}
	}
	hm_end_executor_state(estate);
	if (found == NULL)
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("no partition of relation \"%s\" found for the merged row",
					   get_rel_name(search->root)));
	return found;
}

/* A user who names one partition reaches another only with the rights to the whole table. */
static void
check_reach(const Search *search, const HmDelivery *delivery, Relation leaf)
{
	if (leaf == delivery->rel || !OidIsValid(delivery->named) ||
		list_member_oid(hm_table_get(leaf)->ancestors, delivery->named))
		return;
	if (pg_class_aclmask(search->root, GetUserId(), ACL_SELECT | ACL_UPDATE, ACLMASK_ALL) !=
			(ACL_SELECT | ACL_UPDATE) ||
		check_enable_rls(search->root, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for table %s", get_rel_name(search->root)),
				errdetail("The record's key belongs to another partition."),
				errhint("Send it through the partitioned table."));
}

static void
begin_fold_in(HmFold *fold, const Search *search, const HmDelivery *delivery, Relation leaf)
{
	check_reach(search, delivery, leaf);
	hm_fold_begin(fold, leaf, true, false);
	fold->all_marks = true;
	fold->validates_all = delivery->is_unchecked || leaf != delivery->rel;
	fold->policy = delivery->policy != NULL && leaf != delivery->rel
					   ? hm_policy_in_partition(delivery->policy, leaf)
					   : delivery->policy;
	if (fold->history != NULL)
		hm_note_activity(fold->table->relid, HM_ACTION_WRITE, 0);
}

void
hm_note_delivered(HmDelivery *delivery, const HmFold *fold)
{
	HeapTuple base = fold->claim.base;
	HeapTuple row = fold->outcome.state.row;

	delivery->row =
		hm_convert_row(row, RelationGetDescr(fold->rel), RelationGetDescr(delivery->rel));
	delivery->changed_row = !hm_rows_are_same(fold->table, base, row);
	if (base != NULL)
		delivery->before = (HmVersionPlace){fold->table->relid, base->t_self};
	if (row != NULL)
		delivery->after = (HmVersionPlace){fold->table->relid, fold->version.tid};
}

/* The second half of a move: store in 'target' the outcome of the fold in 'source'. */
static void
arrive(Search *search, HmDelivery *delivery, const HmFold *source, HmOutcome outcome,
	   Relation target)
{
	TupleDesc from = RelationGetDescr(source->rel);
	TupleDesc to = RelationGetDescr(target);
	HeapTuple row = hm_convert_row(outcome.state.row, from, to);
	HmFold fold;

	begin_fold_in(&fold, search, delivery, target);
	row = hm_writer_validate(&fold.writer, row);
	if (fold.policy != NULL)
		hm_policy_check_new_row(fold.policy, source->claim.base, row);
	for (int i = 0; i < outcome.nevents; i++)
		outcome.events[i] = (HmEvent){.kind = outcome.events[i].kind,
									  .record = hm_convert_row(outcome.events[i].record, from, to),
									  .changes_row = true,
									  .after = row,
									  .changes_marks = outcome.state.marks != NIL};

	set_lock(search, true);
	do
	{
		hm_claim_key(&fold.claim, search->key, LockWaitBlock);
		if (fold.claim.base != NULL)
			hm_report_duplicate_key(target, search->key);
		hm_fold_merge(&fold, search->key, NULL, 0);
		hm_fold_override(&fold, row, hm_convert_marks(outcome.state.marks, from, to));
		fold.outcome.events = outcome.events;
		fold.outcome.nevents = outcome.nevents;
	} while (!hm_fold_write(&fold, search->key, delivery->cid));
	hm_note_delivered(delivery, &fold);
	hm_fold_end(&fold);
}

/*
 * Delete the key's row and marks from the fold's partition, and store its outcome in 'target'.
 * Returns false, with nothing written, if the key has changed since it was claimed.
 */
static bool
move(Search *search, HmDelivery *delivery, HmFold *fold, Relation target)
{
	HmOutcome outcome = fold->outcome;
	HeapTuple base = fold->claim.base;
	CommandId cid = hm_fold_command_for(fold, delivery->cid);

	hm_fold_override(fold, NULL, NIL);
	fold->outcome.nevents = 0;
	fold->writer.changes_partition = true;
	if (!hm_fold_write(fold, search->key, cid))
		return false;
	if (fold->history != NULL)
		hm_journal_write(fold->history, fold->table, search->key,
						 (HmEvent){.kind = HM_EVENT_MOVE,
								   .before = base,
								   .changes_marks = outcome.stored_marks != NIL,
								   .marks_before = outcome.stored_marks},
						 cid);

	arrive(search, delivery, fold, outcome, target);
	if (base != NULL)
	{
		delivery->before = (HmVersionPlace){fold->table->relid, base->t_self};
		hm_queue_move_triggers(delivery->before, delivery->after);
	}
	return true;
}

/* A new row must not appear beside one that the transaction's snapshot still sees elsewhere. */
static void
check_snapshot_has_no_row(const Search *search)
{
	ListCell *cell;

	foreach (cell, IsolationUsesXactSnapshot() ? search->leaves : NIL)
		if (hm_probe_once(lfirst(cell), hm_table_get(lfirst(cell)), search->key,
						  hm_snapshot_with_own_writes(GetTransactionSnapshot())))
			hm_report_concurrent_update();
}

/* The key is claimed in its holder.  Returns false if it must be searched for again. */
static bool
try_to_deliver(Search *search, HmDelivery *delivery, HmFold *fold)
{
	HmEntry record = *delivery->record;
	Relation target = fold->rel;
	HeapTuple row;

	record.tuple = *hm_convert_row(&record.tuple, RelationGetDescr(delivery->rel),
								   RelationGetDescr(fold->rel));
	hm_fold_merge_new(fold, search->key, memcpy(palloc(sizeof(record)), &record, sizeof(record)),
					  delivery->nrecords);
	row = fold->outcome.state.row;
	if (row != NULL && fold->claim.base == NULL)
		check_snapshot_has_no_row(search);
	if (row != NULL && row != fold->claim.base)
		target = find_place(search, fold->rel, row);
	if (target != fold->rel)
		return move(search, delivery, fold, target);

	hm_fold_check_row(fold);
	if (!hm_fold_write(fold, search->key, hm_fold_command_for(fold, delivery->cid)))
		return false;
	hm_note_delivered(delivery, fold);
	return true;
}

void
hm_deliver_globally(HmDelivery *delivery)
{
	Search search = begin_search(delivery->rel, delivery->key, delivery->cid);
	bool is_done = false;

	while (!is_done)
	{
		Relation holder = find_holder(&search);
		HmFold fold;

		begin_fold_in(&fold, &search, delivery, holder);
		hm_claim_key(&fold.claim, search.key, LockWaitBlock);
		is_done = (fold.claim.base != NULL) == search.found_row &&
				  try_to_deliver(&search, delivery, &fold);
		hm_fold_end(&fold);
		set_lock(&search, false);
		if (is_done)
			hm_count_received(RelationGetRelid(holder), delivery->nrecords);
	}
	end_search(&search);
}

void
hm_report_duplicate_key(Relation rel, const Datum *key)
{
	Oid root = hm_root_of_rule(RelationGetRelid(rel));
	bool may_see = pg_class_aclcheck(root, GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
				   check_enable_rls(root, InvalidOid, true) != RLS_ENABLED;

	ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
			errmsg("duplicate value violates the merge key of table \"%s\"", get_rel_name(root)),
			may_see
				? errdetail("Key %s already exists.", hm_key_to_text(hm_table_get(rel)->key, key))
				: 0,
			errtable(rel));
}

/* The row has no index entry yet, so a barrier is what others find and wait for. */
bool
hm_reserve_global_key(Relation rel, HeapTuple row, CommandId cid, bool may_back_out)
{
	const HmTable *table = hm_table_get(rel);
	Datum key[INDEX_MAX_KEYS];
	Relation holder;
	Search search;

	hm_key_extract(table->key, row, key);
	search = begin_search(rel, key, cid);
	holder = find_holder(&search);
	if (search.found_row && !(may_back_out && holder == rel))
		hm_report_duplicate_key(rel, key);
	if (!search.found_row && rel->rd_rel->relpersistence != RELPERSISTENCE_TEMP)
		hm_hold_absent_key(table, key, cid);
	end_search(&search);
	return !search.found_row;
}

void
hm_take_global_key(Relation rel, HeapTuple row, CommandId cid)
{
	Datum key[INDEX_MAX_KEYS];
	Search search;
	ListCell *cell;

	hm_key_extract(hm_table_get(rel)->key, row, key);
	search = begin_search(rel, key, cid);
	for_each_from (cell, search.leaves, 1)
		if (marks_in(lfirst(cell), key) != NIL)
		{
			hm_enter_row_mode(hm_table_xact(RelationGetRelid((Relation) lfirst(cell))), false);
			hm_forget_past(lfirst(cell), key, NULL, NULL, cid);
		}
	end_search(&search);
	hm_forget_past(rel, key, NULL, row, cid);
}
