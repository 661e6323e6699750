/*
 * replica.c
 *	  Describing the target table, and matching names to its columns.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "api/named_table.h"
#include "rule/columns.h"
#include "rule/rule.h"
#include "stream/replica.h"

/* Names beyond these, which can only be of fields to ignore, are looked up each time. */
#define MAX_KNOWN_NAMES ((long) 4 * MaxHeapAttributeNumber)

typedef struct HmKnownName
{
	char name[NAMEDATALEN];
	int length;
	AttrNumber attnum; /* invalid if no column has it */
	bool is_exact;
	struct HmKnownName *next; /* what followed it last time, and so probably will again */
} HmKnownName;

static bool
is_one_of(Oid type, const Oid *types)
{
	while (OidIsValid(*types) && *types != type)
		types++;
	return OidIsValid(*types);
}

/* The types are those of Debezium's class UnchangedToastedReplicationMessageColumn. */
static void
prepare_placeholder(HmReplicaColumn *column, const char *placeholder)
{
	static const Oid as_string[] = {TEXTOID, VARCHAROID, BPCHAROID, JSONOID, JSONBOID, InvalidOid};
	static const Oid encoded[] = {BYTEAOID, INT4OID, INT8OID, DATEOID, UUIDOID, InvalidOid};
	const HmValueType *element = column->type->element;

	if (element != NULL ? is_one_of(element->oid, encoded) : column->type->oid == BYTEAOID)
		column->placeholder = hm_placeholder_create(placeholder, column->type->oid);
	else if (element != NULL)
		column->null_may_be_placeholder = !is_one_of(element->oid, as_string);
}

/* The others are set by each record, by the first one, or by a column merge, which skips NULL. */
static bool
is_versioned(const HmRule *rule, AttrNumber attnum)
{
	return !hm_rule_is_key(rule, attnum) && !hm_rule_is_ordering(rule, attnum) &&
		   !hm_rule_is_meta(rule, attnum) && !hm_rule_is_insert_only(rule, attnum) &&
		   attnum != rule->delete_column && attnum != rule->is_deleted_column &&
		   attnum != rule->missing_column &&
		   (rule->column_merge == NULL || rule->column_merge[attnum - 1] == HM_COLUMN_PLAIN);
}

static void
describe_columns(HmReplica *replica)
{
	replica->columns = palloc0(sizeof(HmReplicaColumn) * replica->desc->natts);
	for (int i = 0; i < replica->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(replica->desc, i);

		if (attribute->attisdropped || attribute->attgenerated)
			continue;
		replica->columns[i].type = hm_value_type_create(NameStr(attribute->attname),
														attribute->atttypid, attribute->atttypmod);
		if (replica->options->format == HM_FORMAT_DEBEZIUM)
			prepare_placeholder(&replica->columns[i], replica->rule->unavailable_value);
		if (is_versioned(replica->rule, attribute->attnum))
			replica->versioned = bms_add_member(replica->versioned, attribute->attnum);
	}
}

static HmChars
pair_of(const char *string)
{
	StringInfoData pair;

	initStringInfo(&pair);
	appendStringInfoChar(&pair, '{');
	escape_json(&pair, string);
	appendStringInfoChar(&pair, ':');
	escape_json(&pair, string);
	appendStringInfoChar(&pair, '}');
	return (HmChars){pair.data, pair.len};
}

HmReplica *
hm_replica_create(Oid relid, const HmStreamOptions *options)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge replica", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HASHCTL hashing = {.keysize = NAMEDATALEN, .entrysize = sizeof(HmKnownName), .hcxt = context};
	HmReplica *replica = palloc(sizeof(HmReplica));
	Relation rel = table_open(relid, NoLock);
	HmRule *rule = hm_rule_of_table(rel);

	hm_require_key(rel, rule->nkeys > 0);
	*replica = (HmReplica){
		.context = context,
		.options = options,
		.relid = relid,
		.name = pstrdup(RelationGetRelationName(rel)),
		.rule = rule,
		.desc = rule->desc,
		.key = hm_key_create(rule->desc, rule->nkeys, rule->key, NULL),
		.placeholder = hm_chars(rule->unavailable_value),
		.hstore_placeholder = pair_of(rule->unavailable_value),
		.schema_context = AllocSetContextCreate(context, "hudimerge schema", ALLOCSET_SMALL_SIZES),
		.names = hash_create("hudimerge field names", rule->desc->natts, &hashing,
							 HASH_ELEM | HASH_STRINGS | HASH_CONTEXT)};
	describe_columns(replica);

	table_close(rel, NoLock);
	MemoryContextSwitchTo(caller);
	return replica;
}

void
hm_replica_free(HmReplica *replica)
{
	MemoryContextDelete(replica->context);
}

static bool
has_same_columns(TupleDesc a, TupleDesc b)
{
	if (a->natts != b->natts)
		return false;
	for (int i = 0; i < a->natts; i++)
		if (TupleDescAttr(a, i)->atttypid != TupleDescAttr(b, i)->atttypid ||
			TupleDescAttr(a, i)->atttypmod != TupleDescAttr(b, i)->atttypmod)
			return false;
	return true;
}

/* The lock keeps others out, but a function that the source calls could have altered the table. */
Relation
hm_replica_open(const HmReplica *replica)
{
	Relation rel = table_open(replica->relid, NoLock);

	if (!has_same_columns(replica->desc, RelationGetDescr(rel)))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_IN_USE),
						errmsg("table \"%s\" was altered while messages were being applied to it",
							   replica->name)));
	return rel;
}

bool
hm_replica_needs_value(HmReplica *replica, AttrNumber attnum)
{
	HmReplicaColumn *column = &replica->columns[attnum - 1];

	if (!column->need_is_known)
		column->needs_value = !TupleDescAttr(replica->desc, attnum - 1)->atthasdef &&
							  get_typdefault(column->type->declared) == NULL &&
							  hm_domain_refuses_null(column->type);
	column->need_is_known = true;
	return column->needs_value;
}

/* Fill in what 'known->name' stands for. */
static void
resolve_name(const HmReplica *replica, HmKnownName *known)
{
	known->attnum = hm_find_column(replica->desc, known->name);
	known->is_exact = known->attnum != InvalidAttrNumber &&
					  strcmp(hm_column_name(replica->desc, known->attnum), known->name) == 0;
	for (int i = 0; known->attnum == InvalidAttrNumber && i < replica->desc->natts; i++)
		if (pg_strcasecmp(NameStr(TupleDescAttr(replica->desc, i)->attname), known->name) == 0 &&
			!TupleDescAttr(replica->desc, i)->attisdropped)
			ereport(ERROR, (errcode(ERRCODE_AMBIGUOUS_COLUMN),
							errmsg("field \"%s\" matches several columns of table \"%s\"",
								   known->name, replica->name),
							errdetail("They differ from it, and from each other, only in case.")));
}

/* Returns NULL for a name that no column has, and that is not worth remembering. */
static HmKnownName *
look_up_name(HmReplica *replica, HmChars name)
{
	HmKnownName wanted = {.length = name.length};
	HmKnownName *known;

	if (name.length >= NAMEDATALEN)
		return NULL;
	memcpy(wanted.name, name.data, name.length);
	known = hash_search(replica->names, wanted.name, HASH_FIND, NULL);
	if (known != NULL)
		return known;

	resolve_name(replica, &wanted);
	if (wanted.attnum == InvalidAttrNumber &&
		hash_get_num_entries(replica->names) > MAX_KNOWN_NAMES)
		return NULL;
	known = hash_search(replica->names, wanted.name, HASH_ENTER, NULL);
	*known = wanted;
	return known;
}

void
hm_replica_use_schema(HmReplica *replica, HmJson *schema)
{
	MemoryContext caller;

	if (replica->schema != NULL && hm_json_is_identical(replica->schema, schema))
		return;
	replica->schema = NULL;
	for (int i = 0; i < replica->desc->natts; i++)
		replica->columns[i].encoding = NULL;
	MemoryContextReset(replica->schema_context);

	/* Read a copy: reading adds to the nodes, and the message's outlast this context's contents. */
	caller = MemoryContextSwitchTo(replica->schema_context);
	schema = hm_json_copy(schema);
	for (HmJson *field = hm_field_schemas(schema); field != NULL; field = field->next)
	{
		HmJson *name = hm_json_member(field, "field");
		HmKnownName *known = name != NULL ? look_up_name(replica, hm_json_chars(name)) : NULL;

		if (known != NULL && known->attnum != InvalidAttrNumber &&
			(known->is_exact || replica->columns[known->attnum - 1].encoding == NULL))
			replica->columns[known->attnum - 1].encoding = hm_encoding_of_schema(field);
	}
	replica->schema = schema;
	MemoryContextSwitchTo(caller);
}

/* Two fields match one column.  Give it to the one with its very name, and return the other. */
static HmField *
settle_rivals(const HmReplica *replica, const HmKnownName *known, HmField **holder, HmField *rival)
{
	const char *column = hm_column_name(replica->desc, known->attnum);
	HmField *earlier = *holder;

	if (known->is_exact == hm_chars_equal(earlier->name, hm_chars(column)))
		ereport(ERROR,
				(errcode(ERRCODE_AMBIGUOUS_COLUMN),
				 errmsg("fields \"%s\" and \"%s\" both match column \"%s\" of table \"%s\"",
						hm_chars_to_cstring(earlier->name), known->name, column, replica->name)));
	if (!known->is_exact)
		return rival;
	*holder = rival;
	return earlier;
}

HmField **
hm_replica_match(HmReplica *replica, HmJson *row, List **unmatched)
{
	HmField **matched = palloc0(sizeof(HmField *) * replica->desc->natts);
	HmKnownName **expected = &replica->first_name;
	HmField *fields;
	int nfields = hm_fields_of(replica->options->format, row, &fields);

	*unmatched = NIL;
	for (int i = 0; i < nfields; i++)
	{
		HmKnownName *known = *expected;

		if (known == NULL || !hm_chars_equal((HmChars){known->name, known->length}, fields[i].name))
			known = *expected = look_up_name(replica, fields[i].name);
		if (known != NULL)
			expected = &known->next;

		if (known == NULL || known->attnum == InvalidAttrNumber)
			*unmatched = lappend(*unmatched, &fields[i]);
		else if (matched[known->attnum - 1] == NULL)
			matched[known->attnum - 1] = &fields[i];
		else
			*unmatched = lappend(
				*unmatched, settle_rivals(replica, known, &matched[known->attnum - 1], &fields[i]));
	}
	return matched;
}
