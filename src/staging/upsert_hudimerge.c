/*
 * upsert_hudimerge.c
 *	  Writing a batch into a hudimerge table.
 *
 * Every record is sent by plain INSERT, since only the table knows its tombstones and column
 * versions.  The keys' rows are read before and after, to count what became of them.  That is done
 * once for a batch, even if on_error = reject writes it in many parts: each part adds to the delta,
 * so that reading after each would take quadratic time.
 *
 * A record has every column, so for one that the source lacks it carries the key's current value,
 * read under a row lock, or the default if the key is new or the source deletes its row first.
 * That is spared where the rule lets a record say nothing about the column.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "rule/columns.h"
#include "rule/find_key.h"
#include "staging/upsert.h"
#include "util/relation.h"

#define ROWS_PER_VALUES 1000

/* What a record has in a column */
typedef enum Filling
{
	FILL_AS_READ, /* the source's value, or NULL */
	FILL_UNLISTED,
	FILL_CARRIED
} Filling;

typedef struct Sender
{
	HmUpsert *upsert;
	Filling *fillings; /* by attnum - 1 */
	bool carries;	   /* some column */
	char *insert;
	EState *estate;
	ExprState **defaults; /* by attnum - 1, for the lacking columns that have one */

	/* By attnum - 1, for the generated columns that place a record in the line; or NULL */
	ExprState **generated;
	TupleTableSlot *slot;

	/* Records that are ready to be sent. */
	HmUpsertFeed outgoing;
	int capacity;
	Size bytes;
	MemoryContext outgoing_context;

	/* The key whose records are being read. */
	HeapTuple stored;
	bool stored_is_hidden; /* by one of the source's delete events */
	bool record_wins;
	bool carrying;	/* are the lacking columns' values below known? */
	bool sums_sent; /* has a record with the lacking sums' starting values gone out? */
	Datum *carried;
	bool *carried_nulls;
} Sender;

/*
 * Select the row of each key of the batch, NULL where there is none.  With 'lock', lock them FOR NO
 * KEY UPDATE, in key order.
 */
static HeapTuple *
read_rows(HmUpsert *upsert, bool lock)
{
	TupleDesc desc = upsert->spec.rule->desc;
	HeapTuple *rows = palloc0(sizeof(HeapTuple) * (upsert->nkeys + 1));
	HmUpsertFeed keys = {.rows = palloc0(sizeof(HeapTuple) * (upsert->nkeys + 1)),
						 .nrows = upsert->nkeys};
	Datum *values = palloc(sizeof(Datum) * (desc->natts + 1));
	bool *nulls = palloc(sizeof(bool) * (desc->natts + 1));
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT s.n");
	for (int attnum = 1; attnum <= desc->natts; attnum++)
		if (TupleDescAttr(desc, attnum - 1)->attisdropped)
			appendStringInfoString(&sql, ", NULL");
		else
			appendStringInfo(&sql, ", t.%s", hm_upsert_column_in_sql(upsert, attnum));
	appendStringInfoString(&sql, " FROM");
	hm_upsert_append_keys(&sql, upsert);
	appendStringInfoString(&sql, " JOIN");
	hm_upsert_append_target(&sql, upsert);
	hm_upsert_append_join(&sql, upsert);
	if (lock && upsert->is_distributed)
		hm_upsert_lock_on_shards(upsert);
	else if (lock)
		appendStringInfoString(&sql, " ORDER BY s.n FOR NO KEY UPDATE OF t");

	for (int i = 0; i < upsert->nkeys; i++)
		keys.rows[i + 1] = upsert->keys[i].key;

	/* A hash join would read, for every batch, all that the earlier ones sent. */
	hm_upsert_run(upsert, sql.data, &keys,
				  !upsert->is_distributed && check_enable_rls(RelationGetRelid(upsert->target),
															  InvalidOid, true) != RLS_ENABLED);

	for (uint64 i = 0; i < SPI_processed; i++)
	{
		heap_deform_tuple(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, values, nulls);
		rows[DatumGetInt32(values[0]) - 1] = heap_form_tuple(desc, values + 1, nulls + 1);
	}
	SPI_freetuptable(SPI_tuptable);
	return rows;
}

/* Without this column, a record of a global key would not find its row's partition. */
static bool
routes_records(const HmUpsert *upsert, AttrNumber attnum)
{
	return upsert->spec.rule->key_is_global &&
		   hm_lists_column(hm_partition_columns(upsert->target), attnum);
}

/* Does NULL in the column that orders its group make records say nothing about this column? */
static bool
is_in_silent_group(const HmUpsert *upsert, AttrNumber attnum)
{
	AttrNumber group = hm_rule_group_of(upsert->spec.rule, attnum);

	return group != InvalidAttrNumber && hm_upsert_source_lacks(upsert, group) &&
		   !TupleDescAttr(upsert->spec.rule->desc, group - 1)->attnotnull;
}

/* Would a record that does not list this column leave it as it is? */
static bool
is_ignored_if_unlisted(const HmUpsert *upsert, AttrNumber attnum)
{
	const HmRule *rule = upsert->spec.rule;

	if (rule->partial_update != HM_PARTIAL_IGNORE_UNLISTED)
		return false;

	/* Groups and column merges would take the default for a value. */
	if (hm_rule_group_of(rule, attnum) != InvalidAttrNumber)
		return false;
	return rule->column_merge == NULL || rule->column_merge[attnum - 1] == HM_COLUMN_PLAIN ||
		   (!TupleDescAttr(rule->desc, attnum - 1)->attnotnull &&
			build_column_default(upsert->target, attnum) == NULL);
}

static Filling
filling_of(const HmUpsert *upsert, AttrNumber attnum)
{
	const HmRule *rule = upsert->spec.rule;
	bool is_silent = is_in_silent_group(upsert, attnum);

	if (!hm_upsert_is_writable(upsert, attnum))
		return FILL_UNLISTED;
	if (hm_upsert_source_has(upsert, attnum) ||
		(is_silent && hm_rule_group_of(rule, attnum) == attnum))
		return FILL_AS_READ;
	if (routes_records(upsert, attnum))
		return FILL_CARRIED;
	if (is_ignored_if_unlisted(upsert, attnum))
		return FILL_UNLISTED;

	/* The record must meet NOT NULL, even if its value will not be used. */
	if ((is_silent || hm_rule_is_insert_only(rule, attnum)) &&
		(!TupleDescAttr(rule->desc, attnum - 1)->attnotnull ||
		 build_column_default(upsert->target, attnum) != NULL))
		return FILL_UNLISTED;
	return FILL_CARRIED;
}

/* Append the listed columns' names, or their values in the row that an SQL expression numbers. */
static void
append_listed(StringInfo sql, const HmUpsert *upsert, const Filling *fillings, const char *row)
{
	const char *separator = "";

	for (int attnum = 1; attnum <= upsert->ncolumns; attnum++)
	{
		if (fillings[attnum - 1] == FILL_UNLISTED)
			continue;
		appendStringInfoString(sql, separator);
		if (row == NULL)
			appendStringInfoString(sql, hm_upsert_column_in_sql(upsert, attnum));
		else
			hm_upsert_append_value(sql, row, attnum);
		separator = ", ";
	}
}

static void
begin_insert(StringInfo sql, const HmUpsert *upsert, const Filling *fillings)
{
	initStringInfo(sql);
	appendStringInfo(sql, "INSERT INTO %s (", hm_relation_in_sql(upsert->target));
	append_listed(sql, upsert, fillings, NULL);
	appendStringInfoString(sql, ") OVERRIDING SYSTEM VALUE ");
}

static char *
insert_statement(const HmUpsert *upsert, const Filling *fillings)
{
	StringInfoData sql;

	begin_insert(&sql, upsert, fillings);
	appendStringInfoString(&sql, "SELECT ");
	append_listed(&sql, upsert, fillings, "n");
	appendStringInfoString(&sql, " FROM pg_catalog.generate_series(1, $1) AS n");
	return sql.data;
}

/* Citus runs INSERT ... SELECT as a COPY, and loses the SQLSTATE that says whether to reject. */
static void
insert_by_values(Sender *sender)
{
	for (int row = 1; row <= sender->outgoing.nrows;)
	{
		int last = Min(row + ROWS_PER_VALUES - 1, sender->outgoing.nrows);
		StringInfoData sql;

		begin_insert(&sql, sender->upsert, sender->fillings);
		appendStringInfoString(&sql, "VALUES (");
		for (; row <= last; row++)
		{
			append_listed(&sql, sender->upsert, sender->fillings, psprintf("%d", row));
			appendStringInfoString(&sql, row < last ? "), (" : ")");
		}
		hm_upsert_run(sender->upsert, sql.data, &sender->outgoing, false);
		pfree(sql.data);
	}
}

/* Run the INSERT for the records collected so far. */
static void
flush(Sender *sender)
{
	if (sender->upsert->is_distributed && OidIsValid(sender->upsert->spec.rejects_for))
		insert_by_values(sender);
	else
		hm_upsert_run(sender->upsert, sender->insert, &sender->outgoing, false);
	MemoryContextReset(sender->outgoing_context);
	sender->outgoing.nrows = 0;
	sender->bytes = 0;
}

static void
send_record(Sender *sender, HeapTuple tuple)
{
	HmUpsertFeed *outgoing = &sender->outgoing;
	MemoryContext caller;

	if (sender->bytes > (Size) work_mem * 1024 || outgoing->nrows > INT_MAX / 4)
		flush(sender);
	if (outgoing->nrows + 1 == sender->capacity)
	{
		sender->capacity *= 2;
		outgoing->rows = repalloc_huge(outgoing->rows, sizeof(HeapTuple) * sender->capacity);
	}

	caller = MemoryContextSwitchTo(sender->outgoing_context);
	outgoing->rows[++outgoing->nrows] = heap_copytuple(tuple);
	MemoryContextSwitchTo(caller);
	sender->bytes += HEAPTUPLESIZE + tuple->t_len;
}

/* The record as the table will see it, as far as its ordering and delete columns go */
static HmRecord
with_generated(Sender *sender, const HmRecord *record)
{
	ExprContext *econtext = GetPerTupleExprContext(sender->estate);
	TupleTableSlot *slot = sender->slot;
	HeapTuple tuple;

	if (sender->generated == NULL)
		return *record;
	ExecClearTuple(slot);
	heap_deform_tuple(record->tuple, slot->tts_tupleDescriptor, slot->tts_values, slot->tts_isnull);
	econtext->ecxt_scantuple = ExecStoreVirtualTuple(slot);
	for (int i = 0; i < sender->upsert->ncolumns; i++)
		if (sender->generated[i] != NULL)
			slot->tts_values[i] =
				ExecEvalExpr(sender->generated[i], econtext, &slot->tts_isnull[i]);
	tuple = ExecCopySlotHeapTuple(slot);
	return (HmRecord){tuple, hm_is_delete_event(sender->upsert->spec.merger, tuple)};
}

/*
 * Note whether a record or a delete event lines up after the stored row.  This takes a pass of its
 * own: under event time, a delete event can hide that row from records that arrived earlier.
 */
static void
look_ahead(const HmRecord *records, int nrecords, void *arg)
{
	Sender *sender = arg;

	for (int i = 0; i < nrecords; i++)
	{
		HmRecord record = with_generated(sender, &records[i]);

		if (!hm_lines_up_after(sender->upsert->spec.merger, record.tuple, sender->stored))
			continue;
		if (record.is_delete)
			sender->stored_is_hidden = true;
		else
			sender->record_wins = true;
	}
}

/*
 * Choose the current key's values for the columns that the source lacks: the stored row's, or the
 * defaults if there is no such row or a delete event hides it.
 */
static void
choose_carried_values(Sender *sender)
{
	const HmUpsert *upsert = sender->upsert;
	const HmRule *rule = upsert->spec.rule;
	bool keep = sender->stored != NULL && !sender->stored_is_hidden;

	for (int i = 0; i < upsert->ncolumns; i++)
	{
		sender->carried[i] = (Datum) 0;
		sender->carried_nulls[i] = true;
		if (sender->fillings[i] != FILL_CARRIED)
			continue;

		/* The stored list of names was about another record. */
		if (keep && i + 1 != rule->missing_column)
			sender->carried[i] =
				heap_getattr(sender->stored, i + 1, rule->desc, &sender->carried_nulls[i]);
		else if (sender->defaults[i] != NULL)
			sender->carried[i] = ExecEvalExprSwitchContext(sender->defaults[i],
														   GetPerTupleExprContext(sender->estate),
														   &sender->carried_nulls[i]);
	}
	sender->carrying = true;
	sender->sums_sent = keep;
}

static Datum
zero_of(Form_pg_attribute column)
{
	Oid input;
	Oid input_parameter;

	getTypeInputInfo(getBaseType(column->atttypid), &input, &input_parameter);
	return OidInputFunctionCall(input, "0", input_parameter, -1);
}

/* Return a copy of a record, with the columns that the source lacks filled in. */
static HeapTuple
complete_record(Sender *sender, const HmRecord *record)
{
	const HmRule *rule = sender->upsert->spec.rule;
	Datum *values = palloc(sizeof(Datum) * rule->desc->natts);
	bool *nulls = palloc(sizeof(bool) * rule->desc->natts);

	if (!sender->carrying)
		choose_carried_values(sender);

	heap_deform_tuple(record->tuple, rule->desc, values, nulls);
	for (int i = 0; i < rule->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(rule->desc, i);

		if (sender->fillings[i] != FILL_CARRIED)
			continue;
		values[i] = sender->carried[i];
		nulls[i] = sender->carried_nulls[i];

		/* Repeating a value leaves every other column merge as it is, but would add to a sum. */
		if (sender->sums_sent && !nulls[i] && rule->column_merge != NULL &&
			rule->column_merge[i] == HM_COLUMN_SUM)
		{
			nulls[i] = !column->attnotnull;
			values[i] = nulls[i] ? (Datum) 0 : zero_of(column);
		}
	}
	sender->sums_sent = !with_generated(sender, record).is_delete;
	return heap_form_tuple(rule->desc, values, nulls);
}

static void
send_records(const HmRecord *records, int nrecords, void *arg)
{
	Sender *sender = arg;

	for (int i = 0; i < nrecords; i++)
		send_record(sender,
					sender->carries ? complete_record(sender, &records[i]) : records[i].tuple);
}

/*
 * A record has NULL in the columns that the source lacks until it is known which values it carries.
 * So a column that is generated from one of those is left out.
 */
static void
prepare_generated(Sender *sender, AttrNumber attnum)
{
	const HmUpsert *upsert = sender->upsert;
	const HmRule *rule = upsert->spec.rule;
	Bitmapset *inputs = NULL;
	Node *expression;

	if (!TupleDescAttr(rule->desc, attnum - 1)->attgenerated ||
		!(attnum == rule->delete_column || attnum == rule->is_deleted_column ||
		  hm_rule_is_ordering(rule, attnum)))
		return;
	expression = build_column_default(upsert->target, attnum);
	pull_varattnos(expression, 1, &inputs);
	for (int i = -1; (i = bms_next_member(inputs, i)) >= 0;)
		if (i + FirstLowInvalidHeapAttributeNumber <= 0 ||
			!hm_upsert_source_has(upsert, (AttrNumber) (i + FirstLowInvalidHeapAttributeNumber)))
			return;

	if (sender->generated == NULL)
	{
		sender->generated = palloc0(sizeof(ExprState *) * upsert->ncolumns);
		sender->slot = MakeSingleTupleTableSlot(rule->desc, &TTSOpsVirtual);
	}
	sender->generated[attnum - 1] = ExecPrepareExpr((Expr *) expression, sender->estate);
}

static void
prepare_sender(Sender *sender, HmUpsert *upsert)
{
	*sender = (Sender){.upsert = upsert,
					   .fillings = palloc(sizeof(Filling) * upsert->ncolumns),
					   .estate = CreateExecutorState(),
					   .defaults = palloc0(sizeof(ExprState *) * upsert->ncolumns),
					   .capacity = upsert->nkeys + 2,
					   .carried = palloc(sizeof(Datum) * upsert->ncolumns),
					   .carried_nulls = palloc(sizeof(bool) * upsert->ncolumns)};
	sender->outgoing.rows = palloc0(sizeof(HeapTuple) * sender->capacity);
	sender->outgoing_context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge records", ALLOCSET_DEFAULT_SIZES);

	for (int i = 0; i < upsert->ncolumns; i++)
	{
		prepare_generated(sender, (AttrNumber) (i + 1));
		sender->fillings[i] = filling_of(upsert, (AttrNumber) (i + 1));
		if (sender->fillings[i] != FILL_CARRIED)
			continue;
		sender->carries = true;
		sender->defaults[i] =
			ExecPrepareExpr((Expr *) build_column_default(upsert->target, i + 1), sender->estate);
	}
	sender->insert = insert_statement(upsert, sender->fillings);
}

/*
 * Queue a key's records.  Returns whether one that is not a delete event lines up after the stored
 * row, which counts as an update even if no value changes.  Always false for a custom rule.
 */
static bool
send_key(Sender *sender, HmUpsertKey *key)
{
	HmUpsert *upsert = sender->upsert;
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(sender->estate));

	sender->stored = key->stored;
	sender->stored_is_hidden = sender->record_wins = sender->carrying = false;
	if (key->stored != NULL)
		hm_buffer_read(upsert->buffering, &key->records, look_ahead, sender);
	hm_buffer_read(upsert->buffering, &key->records, send_records, sender);

	MemoryContextSwitchTo(caller);
	ResetPerTupleExprContext(sender->estate);
	return sender->record_wins && upsert->spec.rule->mode != HM_CUSTOM;
}

static HmUpsertAction
action_between(const HmUpsert *upsert, HeapTuple before, HeapTuple after, bool record_wins)
{
	if (before == NULL)
		return after == NULL ? HM_UPSERT_IGNORE : HM_UPSERT_INSERT;
	if (after == NULL)
		return HM_UPSERT_DELETE;
	return record_wins || !hm_rows_are_identical(upsert->spec.merger, before, after)
			   ? HM_UPSERT_UPDATE
			   : HM_UPSERT_IGNORE;
}

void
hm_upsert_read_stored_rows(HmUpsert *upsert)
{
	bool carries = false;
	HeapTuple *rows;

	for (int attnum = 1; attnum <= upsert->ncolumns; attnum++)
		carries |= filling_of(upsert, (AttrNumber) attnum) == FILL_CARRIED;
	rows = read_rows(upsert, carries);
	for (int i = 0; i < upsert->nkeys; i++)
		upsert->keys[i].stored = rows[i];
}

void
hm_upsert_into_hudimerge(HmUpsert *upsert)
{
	Sender sender;

	prepare_sender(&sender, upsert);

	/* If some of the key's records are written already, the rest carry the values that those left.
	 */
	if (sender.carries && upsert->marks != NULL && upsert->marks->known)
		hm_upsert_read_stored_rows(upsert);

	for (int i = 0; i < upsert->nkeys; i++)
		upsert->keys[i].action =
			send_key(&sender, &upsert->keys[i]) ? HM_UPSERT_UPDATE : HM_UPSERT_IGNORE;
	flush(&sender);
	FreeExecutorState(sender.estate);
}

void
hm_upsert_finish_actions(HmUpsert *upsert)
{
	HeapTuple *after = read_rows(upsert, false);

	for (int i = 0; i < upsert->nkeys; i++)
	{
		HmUpsertKey *key = &upsert->keys[i];

		if (key->action != HM_UPSERT_REJECT)
			key->action =
				action_between(upsert, key->stored, after[i], key->action == HM_UPSERT_UPDATE);
	}
}
