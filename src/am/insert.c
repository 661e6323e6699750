/*
 * insert.c
 *	  The insertion callbacks.
 *
 * Plain INSERT and COPY send records.  MERGE, ON CONFLICT and an UPDATE that moves a row to another
 * partition insert as they would into a heap; the wrapped primary key then settles the key.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "am/callbacks.h"
#include "am/index_wrap.h"
#include "am/rows.h"
#include "statement/statement.h"
#include "storage/side_table.h"
#include "table/cache.h"
#include "write/batch.h"
#include "write/departure.h"
#include "write/global.h"
#include "write/identity.h"
#include "write/settle.h"

/*
 * Send rows as records when the executor hooks know of no statement, as for COPY and logical
 * replication.  Checks the user's rights.  Returns false, with nothing sent, if the rows are not
 * records.
 */
static bool
send_without_statement(Relation rel, TupleTableSlot **slots, int nslots, CommandId cid,
					   bool end_is_certain)
{
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge insert", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);
	HmSender *sender = hm_sender_without_statement(rel, cid);

	for (int i = 0; sender != NULL && i < nslots; i++)
		hm_send(sender, rel, slots[i], end_is_certain, false);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
	hm_wrap_indexes_to_write(rel);
	return sender != NULL;
}

/* Insert a row for a statement that does not merge it; speculatively, unless 'token' is 0. */
static void
insert_into_heap(Relation rel, TupleTableSlot *slot, CommandId cid, int options,
				 BulkInsertState state, uint32 token)
{
	const HmTable *table = hm_table_get(rel);
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);

	if (OidIsValid(table->identity_index))
		hm_make_way_for_id(rel, ExecCopySlotHeapTuple(slot), false, cid);
	hm_before_heap_write(rel, slot, cid);
	if (token != 0)
		hm_heap()->tuple_insert_speculative(rel, slot, cid, options, state, token);
	else
		hm_heap()->tuple_insert(rel, slot, cid, options, state);

	if (table->rule->key_is_global)
	{
		HeapTuple row = hm_row_at(rel, &slot->tts_tid, NULL);

		hm_check_arrival_is_fresh(rel, row, cid);
		hm_table_xact(table->relid)->in_hand.repeats_key =
			!hm_reserve_global_key(rel, row, cid, token != 0);
		if (token == 0)
			hm_take_global_key(rel, row, cid);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
}

/* tuple_insert.  Send the row as a record if it is an upsert, and else let heap insert it. */
static void
insert_one(Relation rel, TupleTableSlot *slot, CommandId cid, int options, BulkInsertState state)
{
	HmTarget *target;

	if (!hm_table_has_key(hm_table_get(rel)))
	{
		hm_heap()->tuple_insert(rel, slot, cid, options, state);
		return;
	}

	target = hm_statement_target(rel, cid);
	if (target != NULL && !target->indexes_are_wrapped)
	{
		hm_wrap_indexes_to_write(rel);
		target->indexes_are_wrapped = true;
	}
	if (target == NULL && send_without_statement(rel, &slot, 1, cid, false))
		return;
	if (target != NULL && target->sender != NULL && hm_statement_is_upserting(target->sender, rel))
		hm_send(target->sender, rel, slot, true, false);
	else
		insert_into_heap(rel, slot, cid, options, state, 0);
}

/* multi_insert.  Only COPY calls this, and it later calls finish_bulk_insert too. */
static void
insert_many(Relation rel, TupleTableSlot **slots, int nslots, CommandId cid, int options,
			BulkInsertState state)
{
	if (!hm_table_has_key(hm_table_get(rel)))
		hm_heap()->multi_insert(rel, slots, nslots, cid, options, state);
	else if (!send_without_statement(rel, slots, nslots, cid, true))
		elog(ERROR, "COPY into \"%s\" was taken for part of another statement",
			 RelationGetRelationName(rel));
}

static void
finish_bulk_insert(Relation rel, int options)
{
	hm_batches_at_statement_end(RelationGetRelid(rel), InvalidCommandId);
}

static void
insert_speculative(Relation rel, TupleTableSlot *slot, CommandId cid, int options,
				   BulkInsertState state, uint32 token)
{
	if (hm_table_has_key(hm_table_get(rel)))
		insert_into_heap(rel, slot, cid, options, state, token);
	else
		hm_heap()->tuple_insert_speculative(rel, slot, cid, options, state, token);
}

/*
 * tuple_complete_speculative.  Only now is the insertion certain, so this is where the new row
 * replaces the key's past; insert_new_key() leaves that out.
 */
static void
complete_speculative(Relation rel, TupleTableSlot *slot, uint32 token, bool succeeded)
{
	HmTable *table = hm_table_get(rel);

	hm_heap()->tuple_complete_speculative(rel, slot, token, succeeded);
	if (succeeded && hm_table_has_key(table))
	{
		MemoryContext work =
			AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(work);
		HeapTuple row = hm_row_at(rel, &slot->tts_tid, NULL);
		Datum key[INDEX_MAX_KEYS];

		hm_key_extract(table->key, row, key);
		if (!table->rule->key_is_global)
			hm_forget_past(rel, key, NULL, row, hm_own_command(row));
		else if (hm_table_xact(table->relid)->in_hand.repeats_key)
			hm_report_duplicate_key(rel, key);
		else
			hm_take_global_key(rel, row, hm_own_command(row));
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(work);
	}
}

void
hm_install_insert_callbacks(TableAmRoutine *routine)
{
	routine->tuple_insert = insert_one;
	routine->multi_insert = insert_many;
	routine->finish_bulk_insert = finish_bulk_insert;
	routine->tuple_insert_speculative = insert_speculative;
	routine->tuple_complete_speculative = complete_speculative;
}
