/*
 * upsert_function.c
 *	  upsert(): matching the source to the target, and the loop over batches.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "rule/settings.h"
#include "staging/upsert.h"
#include "storage/side_table.h"
#include "table/table.h"
#include "util/distributed.h"
#include "util/relation.h"

PG_FUNCTION_INFO_V1(hm_upsert);

/* Keeps the arrays that have an entry per key within what palloc() allows. */
#define MAX_BATCH_KEYS (1 << 22)

static Relation
open_target(Oid relid)
{
	Relation rel = hm_open_named_relation(relid, RowExclusiveLock);
	char kind = rel->rd_rel->relkind;

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot upsert into \"%s\"", RelationGetRelationName(rel)),
						errdetail_relkind_not_supported(kind)));
	return rel;
}

static HmRule *
rule_of_options(List *options, TupleDesc desc, Relation rel)
{
	HmSettings settings = {0};
	HmRule *rule;

	hm_settings_apply(&settings, options, desc);
	rule = hm_rule_from_settings(&settings, desc, rel);
	hm_check_rule(rule, &settings);
	return rule;
}

/* Remove "arrival" from the options, and return the source column that it names, if any. */
static AttrNumber
take_arrival(List **options, Relation source)
{
	HmGivenOption *arrival = unconstify(HmGivenOption *, hm_given_option(*options, HM_OPT_ARRIVAL));

	if (arrival == NULL)
		return InvalidAttrNumber;
	*options = list_delete_ptr(*options, arrival);
	return rule_of_options(list_make1(arrival), RelationGetDescr(source), NULL)->arrival_column;
}

/* Remove "on_error" from the options, and return whether it says to reject. */
static bool
take_on_error(List **options)
{
	HmGivenOption *option = unconstify(HmGivenOption *, hm_given_option(*options, HM_OPT_ON_ERROR));

	if (option == NULL)
		return false;
	*options = list_delete_ptr(*options, option);
	if (hm_read_keyword(option, option->text) == 0)
		return false;
	hm_side_require(HM_REJECTIONS, "on_error = reject");
	return true;
}

/*
 * The source column for a target column, or InvalidAttrNumber.  The names must match in both
 * directions, so that one column's exact match is not also another's inexact match.
 */
static AttrNumber
matching_column(TupleDesc source, TupleDesc target, AttrNumber attnum)
{
	AttrNumber match;

	if (TupleDescAttr(target, attnum - 1)->attisdropped)
		return InvalidAttrNumber;
	match = hm_find_column(source, hm_column_name(target, attnum));
	if (match == InvalidAttrNumber ||
		hm_find_column(target, hm_column_name(source, match)) != attnum)
		return InvalidAttrNumber;
	return match;
}

/* The target's columns, then the source's others, which may mark deletes or missing columns. */
static TupleDesc
columns_of_both(TupleDesc target, TupleDesc source)
{
	List *extra = NIL;
	TupleDesc both;
	ListCell *cell;

	for (int attnum = 1; attnum <= source->natts; attnum++)
		if (!TupleDescAttr(source, attnum - 1)->attisdropped &&
			hm_find_column(target, hm_column_name(source, attnum)) == InvalidAttrNumber)
			extra = lappend_int(extra, attnum);

	both = CreateTemplateTupleDesc(target->natts + list_length(extra));
	for (int attnum = 1; attnum <= target->natts; attnum++)
	{
		TupleDescCopyEntry(both, attnum, target, attnum);
		TupleDescAttr(both, attnum - 1)->attgenerated =
			TupleDescAttr(target, attnum - 1)->attgenerated;
		TupleDescAttr(both, attnum - 1)->attidentity =
			TupleDescAttr(target, attnum - 1)->attidentity;
	}
	foreach (cell, extra)
		TupleDescCopyEntry(both, (AttrNumber) (target->natts + foreach_current_index(cell) + 1),
						   source, (AttrNumber) lfirst_int(cell));

	if (target->constr != NULL)
	{
		both->constr = palloc0(sizeof(TupleConstr));
		both->constr->defval = target->constr->defval;
		both->constr->num_defval = target->constr->num_defval;
	}
	return both;
}

/* Raise an error unless the rule's key has the primary key's columns, in any order. */
static void
check_key_option(const HmRule *rule, const HmRule *by_default, Relation target)
{
	int matches = 0;

	for (int i = 0; i < rule->nkeys; i++)
		for (int j = 0; j < by_default->nkeys; j++)
			matches += rule->key[i] == by_default->key[j];
	if (matches != rule->nkeys || matches != by_default->nkeys)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("option \"primary_key\" differs from the primary key of table \"%s\"",
						RelationGetRelationName(target)),
				 errhint("Leave the option out.")));
}

static void
require_key(const HmRule *rule, Relation target)
{
	if (rule->nkeys == 0)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("table \"%s\" has no primary key to upsert by",
							   RelationGetRelationName(target)),
						errhint("Add one with ALTER TABLE.")));
}

/* MERGE cannot see a concurrent insertion, so a unique index has to report it. */
static void
require_unique_merge_key(const HmRule *rule, Relation target)
{
	const char *name = RelationGetRelationName(target);

	if (OidIsValid(rule->key_index) && !rule->key_is_global)
		return;
	if (OidIsValid(rule->key_index) && target->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot upsert into \"%s\" by a key that no constraint keeps unique", name),
				 errdetail("Only a hudimerge table can have a global key.")));
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("table \"%s\" has no unique constraint on the columns of option "
						   "\"merge_key\"",
						   name),
					errhint("Add one that is not deferrable with ALTER TABLE.")));
}

/* Build the rule for an ordinary table from the options and its constraints. */
static HmRule *
rule_for_heap(Relation target, Relation source, List *options)
{
	TupleDesc desc = CreateTupleDescCopyConstr(RelationGetDescr(target));
	HmRule *by_default = rule_of_options(NIL, desc, target);
	HmRule *rule;

	if (hm_given_option(options, HM_OPT_MERGE_KEY) == NULL)
		require_key(by_default, target);

	/* A merge function takes the target's own row type. */
	if (hm_given_option(options, HM_OPT_MERGE_FUNCTION) == NULL)
		desc = columns_of_both(desc, RelationGetDescr(source));
	rule = rule_of_options(options, desc, target);
	if (rule->has_merge_key)
	{
		require_unique_merge_key(rule, target);
		return rule;
	}
	check_key_option(rule, by_default, target);

	/* Concurrent calls must write their keys in the same order. */
	memcpy(rule->key, by_default->key, sizeof(rule->key));
	return rule;
}

static HmRule *
rule_for_hudimerge(Relation target, List *options, bool rejects)
{
	HmRule *rule = hm_rule_of_table(target);

	require_key(rule, target);
	if (options != NIL)
		ereport(NOTICE, (errmsg("table \"%s\" merges by its own rule, so options other than "
								"%s are ignored",
								RelationGetRelationName(target),
								rejects ? "\"arrival\" and \"on_error\"" : "\"arrival\"")));
	return rule;
}

/* Raise an error unless both tables have a column that the rule needs as its 'role'. */
static void
require_column(const HmUpsert *upsert, AttrNumber attnum, const char *role)
{
	TupleDesc desc = upsert->spec.rule->desc;
	const char *name = hm_column_name(desc, attnum);

	if (attnum <= upsert->ncolumns && hm_upsert_source_has(upsert, attnum))
		return;
	if (TupleDescAttr(desc, attnum - 1)->attgenerated)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot upsert by generated %s column \"%s\"", role, name),
						errhint("Use INSERT.")));
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("%s column \"%s\" does not exist in \"%s\"", role, name,
						   RelationGetRelationName(attnum > upsert->ncolumns ? upsert->target
																			 : upsert->spec.rel))));
}

/* Map the rule's columns to the source's.  Raises an error if a required one is missing. */
static void
match_columns(HmUpsert *upsert)
{
	HmSourceSpec *spec = &upsert->spec;
	const HmRule *rule = spec->rule;
	TupleDesc source = RelationGetDescr(spec->rel);
	AttrNumber flag = hm_find_column(source, "_hoodie_is_deleted");

	spec->from = palloc0(sizeof(AttrNumber) * rule->desc->natts);
	for (int attnum = 1; attnum <= rule->desc->natts; attnum++)
	{
		if (hm_upsert_is_writable(upsert, attnum) ||
			(attnum > upsert->ncolumns &&
			 (attnum == rule->delete_column || attnum == rule->is_deleted_column ||
			  attnum == rule->missing_column)))
			spec->from[attnum - 1] = matching_column(source, rule->desc, attnum);
		upsert->lacks_columns |= hm_upsert_source_lacks(upsert, attnum);
	}

	if (rule->is_deleted_column == InvalidAttrNumber && flag != InvalidAttrNumber &&
		getBaseType(TupleDescAttr(source, flag - 1)->atttypid) == BOOLOID)
		spec->delete_flag = flag;

	for (int i = 0; i < rule->nkeys; i++)
		require_column(upsert, rule->key[i], "key");

	/* A hudimerge table computes a generated column before it looks at the record. */
	for (int i = 0; i < rule->nordering; i++)
		if (!spec->as_sent || hm_upsert_is_writable(upsert, rule->ordering[i].attnum))
			require_column(upsert, rule->ordering[i].attnum, "ordering");
	if (rule->delete_column != InvalidAttrNumber && !spec->as_sent &&
		TupleDescAttr(rule->desc, rule->delete_column - 1)->attgenerated)
		require_column(upsert, rule->delete_column, "delete");
}

/* Read about work_mem of keys into upsert->keys.  Returns whether the source may have more. */
static bool
read_batch(HmUpsert *upsert, HmSource *source)
{
	int capacity = 1024;
	Size bytes = 0;

	upsert->keys = palloc(sizeof(HmUpsertKey) * capacity);
	upsert->nkeys = 0;
	while (bytes < (Size) work_mem * 1024 && upsert->nkeys < MAX_BATCH_KEYS)
	{
		HmUpsertKey key = {0};

		if (!hm_source_next_key(source, &key.records))
			return false;
		key.key = key.records.records[0].tuple;
		bytes += 2 * sizeof(HmUpsertKey) + key.records.bytes;

		/* Reading such a buffer frees the records that it has in memory. */
		if (key.records.file != NULL)
		{
			key.key = heap_copytuple(key.key);
			bytes += (Size) work_mem * 1024;
		}

		if (upsert->nkeys == capacity)
		{
			capacity *= 2;
			upsert->keys = repalloc(upsert->keys, sizeof(HmUpsertKey) * capacity);
		}
		upsert->keys[upsert->nkeys++] = key;
	}
	return true;
}

static void
write_batch(HmUpsert *upsert, HmSource *source)
{
	if (upsert->spec.as_sent)
		hm_upsert_read_stored_rows(upsert);
	if (upsert->nkeys > 0 && OidIsValid(upsert->spec.rejects_for))
		hm_upsert_write_or_reject(upsert, source);
	else
		hm_upsert_write(upsert);
	if (upsert->spec.as_sent)
		hm_upsert_finish_actions(upsert);
}

/* Write the whole source, and count its keys in 'counts', indexed by HmUpsertAction. */
static void
write_batches(HmUpsert *upsert, HmSource *source, int64 *counts)
{
	MemoryContext batch_context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge batch", ALLOCSET_DEFAULT_SIZES);
	bool more = true;

	SPI_connect();
	for (bool first = true; more; first = false)
	{
		MemoryContext caller = MemoryContextSwitchTo(batch_context);

		more = read_batch(upsert, source);

		/* Even an empty source needs the rights, and fires statement triggers. */
		if (upsert->nkeys > 0 || first)
			write_batch(upsert, source);

		for (int i = 0; i < upsert->nkeys; i++)
		{
			counts[upsert->keys[i].action]++;
			if (upsert->keys[i].records.file != NULL)
				hm_buffer_clear(&upsert->keys[i].records);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(batch_context);
	}
	SPI_finish();
	MemoryContextDelete(batch_context);
}

/* The result has no column for them, and they must not go unnoticed. */
static void
report_rejected(Relation target, int64 count)
{
	if (count > 0)
		ereport(NOTICE, (errmsg_plural("%lld record for table \"%s\" was rejected",
									   "%lld records for table \"%s\" were rejected", count,
									   (long long) count, RelationGetRelationName(target)),
						 errhint("hudimerge.rejected() lists them.")));
}

static Datum
counts_as_row(FunctionCallInfo fcinfo, const int64 *counts)
{
	Datum values[] = {Int64GetDatum(counts[HM_UPSERT_INSERT]),
					  Int64GetDatum(counts[HM_UPSERT_UPDATE] + counts[HM_UPSERT_REPLACE]),
					  Int64GetDatum(counts[HM_UPSERT_DELETE]),
					  Int64GetDatum(counts[HM_UPSERT_IGNORE])};
	bool nulls[lengthof(values)] = {0};
	TupleDesc desc;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "upsert() must return a row");
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, nulls));
}

Datum
hm_upsert(PG_FUNCTION_ARGS)
{
	HmUpsert upsert = {0};
	HmSourceSpec *spec = &upsert.spec;
	int64 counts[HM_UPSERT_REJECT + 1] = {0};
	List *options;
	HmSource *source;

	/* A strict function would report success for work that it had not done. */
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || PG_ARGISNULL(2))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("the target, source and options must not be null")));

	options = hm_options_from_jsonb(PG_GETARG_JSONB_P(2));
	upsert.target = open_target(PG_GETARG_OID(0));
	upsert.ncolumns = RelationGetNumberOfAttributes(upsert.target);
	spec->rel = hm_open_named_relation(PG_GETARG_OID(1), AccessShareLock);
	spec->arrival = take_arrival(&options, spec->rel);
	spec->rejects_for = take_on_error(&options) ? RelationGetRelid(upsert.target) : InvalidOid;
	spec->as_sent = hm_is_table_or_parent(upsert.target);
	upsert.is_distributed = hm_is_distributed(RelationGetRelid(upsert.target));
	if (upsert.is_distributed && !spec->as_sent)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot upsert into \"%s\", which is distributed and is not a hudimerge table",
					RelationGetRelationName(upsert.target))));
	spec->rule = spec->as_sent
					 ? rule_for_hudimerge(upsert.target, options, OidIsValid(spec->rejects_for))
					 : rule_for_heap(upsert.target, spec->rel, options);
	spec->merger =
		spec->as_sent ? hm_merger_create(spec->rule) : hm_merger_create_for_caller(spec->rule);
	match_columns(&upsert);

	source = hm_source_open(spec);
	upsert.buffering = hm_source_buffering(source);
	write_batches(&upsert, source, counts);
	report_rejected(upsert.target, hm_source_rejected(source));
	hm_source_close(source);

	relation_close(spec->rel, NoLock);
	relation_close(upsert.target, NoLock);
	return counts_as_row(fcinfo, counts);
}
