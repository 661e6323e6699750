/*
 * given.c
 *	  From the names and values that a user wrote, in SQL or jsonb, to a list of known options.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "lib/stringinfo.h"
#include "nodes/parsenodes.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include "rule/options.h"

/* In these lists, a final * stands for the rest of a name. */
static const char *const heap_names[] = {"fillfactor",
										 "toast_tuple_target",
										 "parallel_workers",
										 "user_catalog_table",
										 "autovacuum_*",
										 "vacuum_*",
										 "log_auto*",
										 "toast.*",
										 "oids",
										 NULL};

/* Only settings that cannot change a row.  Any other of Hudi's is an error, as a misspelling is. */
static const char *const ignored_names[] = {
	/* files */
	"hoodie.parquet.*", "hoodie.orc.*", "hoodie.hfile.*", "hoodie.logfile.*", "hoodie.storage.*",
	"hoodie.copyonwrite.*", "hoodie.filesystem.*", "hoodie.base.*", "hoodie.table.base.*",
	"hoodie.table.log.*", "hoodie.table.name", "hoodie.database.name", "hoodie.table.version",
	"hoodie.clustering.*", "hoodie.compact.*", "hoodie.compaction.*", "hoodie.log.compaction.*",
	"hoodie.datasource.compaction.*", "hoodie.datasource.write.hive_style_partitioning",
	"hoodie.datasource.hive_sync.*", "hoodie.datasource.meta.sync.*", "hoodie.insert.shuffle.*",
	"hoodie.upsert.shuffle.*", "hoodie.delete.shuffle.*", "hoodie.bulkinsert.*",
	/* indexes */
	"hoodie.index.*", "hoodie.bloom.*", "hoodie.simple.index.*", "hoodie.global.*",
	"hoodie.bucket.*", "hoodie.record.index.*", "hoodie.hbase.*", "hoodie.metadata.*",
	"hoodie.enable.data.skipping",
	/* the cleaner */
	"hoodie.clean.*", "hoodie.cleaner.*", "hoodie.keep.*", "hoodie.archive.*",
	"hoodie.archivelog.*", "hoodie.commits.archival.*", NULL};

static bool
is_listed(const char *const *patterns, const char *name)
{
	for (; *patterns != NULL; patterns++)
	{
		size_t stem = strlen(*patterns) - 1;

		if ((*patterns)[stem] == '*' ? pg_strncasecmp(*patterns, name, stem) == 0
									 : pg_strcasecmp(*patterns, name) == 0)
			return true;
	}
	return false;
}

/*
 * The option that has this name or Hudi spelling, ignoring case, or -1.  Each spelling that does
 * not match is offered to 'nearest', which may be NULL.
 */
static int
find_spelling(const char *name, HmNearest *nearest)
{
	for (int id = 0; id < HM_OPT_NOT_NULL; id++)
		for (int i = -1; i < HM_MAX_SPELLINGS; i++)
		{
			const char *spelling = i < 0 ? hm_options[id].name : hm_options[id].spellings[i];

			if (spelling == NULL)
				break;
			if (pg_strcasecmp(spelling, name) == 0)
				return id;
			if (nearest != NULL)
				hm_nearest_consider(nearest, spelling);
		}
	return -1;
}

/* The hint for an unrecognized option: the nearest known name or, failing that, all of ours. */
static char *
hint_for_unknown(const char *name)
{
	HmNearest nearest = {name};
	StringInfoData hint;

	if (strstr(name, "partition") != NULL)
		return "Use PARTITION BY, and put the partition columns in the key.";

	find_spelling(name, &nearest);
	for (const char *const *heap_name = heap_names; *heap_name != NULL; heap_name++)
		if (strchr(*heap_name, '*') == NULL)
			hm_nearest_consider(&nearest, *heap_name);
	if (nearest.best != NULL)
		return psprintf("Perhaps you meant \"%s\".", nearest.best);

	initStringInfo(&hint);
	for (int id = 0; id < HM_OPT_NOT_NULL; id++)
		appendStringInfo(&hint, "%s%s", hint.len > 0 ? ", " : "", hm_options[id].name);
	return psprintf("The options of hudimerge are %s.", hint.data);
}

/*
 * The option with this name.  For a Hudi setting that has no meaning here, gives a NOTICE and
 * returns -1.  Any other name is an error.
 */
static int
identify(const char *name)
{
	int id = find_spelling(name, NULL);

	if (id >= 0)
		return id;
	if (!is_listed(ignored_names, name))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unrecognized option \"%s\"", name), errhint("%s", hint_for_unknown(name)));

	ereport(NOTICE, errmsg("ignoring option \"%s\"", name),
			errdetail("Hudi's file, index and cleaner settings mean nothing here."));
	return -1;
}

const HmGivenOption *
hm_given_option(List *given, HmOptionId id)
{
	ListCell *cell;

	foreach (cell, given)
		if (((HmGivenOption *) lfirst(cell))->id == id)
			return lfirst(cell);
	return NULL;
}

/*
 * Append an option to the list unless it is there already.  Hudi jobs often give one setting under
 * two of its names, so a repeat is an error only if the values differ.
 */
static List *
add_option(List *given, HmOptionId id, const char *spelling, const char *text)
{
	const HmGivenOption *earlier = hm_given_option(given, id);
	HmGivenOption *option;

	if (earlier != NULL)
	{
		if (text != NULL && strcmp(earlier->text, text) != 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("option \"%s\" is given twice", hm_options[id].name),
					errdetail("\"%s\" is \"%s\", and \"%s\" is \"%s\".", earlier->spelling,
							  earlier->text, spelling, text));
		return given;
	}

	option = palloc(sizeof(HmGivenOption));
	option->id = id;
	option->spelling = spelling;
	option->text = text;
	return lappend(given, option);
}

/* The option's name with its prefix, as in toast.vacuum_truncate. */
static char *
sql_name(const DefElem *def)
{
	if (def->defnamespace != NULL)
		return psprintf("%s.%s", def->defnamespace, def->defname);
	return def->defname;
}

/* The option's value as text.  Only auto_compact may be given without one. */
static char *
sql_value(DefElem *def, HmOptionId id)
{
	if (def->arg == NULL)
	{
		if (id == HM_OPT_AUTO_COMPACT)
			return "on";
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" needs a value", sql_name(def)));
	}

	/* The grammar reads a bare word as a type, and puts some, such as timestamp, in pg_catalog. */
	if (IsA(def->arg, TypeName))
	{
		List *names = castNode(TypeName, def->arg)->names;

		if (hm_options[id].kind == HM_KIND_FUNCTION)
			return NameListToQuotedString(names);
		if (list_length(names) == 2 && strcmp(strVal(linitial(names)), "pg_catalog") == 0)
			return strVal(lsecond(names));
	}
	return defGetString(def);
}

bool
hm_options_leave_rule_alone(List *defelems)
{
	ListCell *cell;

	foreach (cell, defelems)
	{
		char *name = sql_name(lfirst_node(DefElem, cell));

		if (!is_listed(heap_names, name) && find_spelling(name, NULL) < HM_OPT_AUTO_COMPACT)
			return false;
	}
	return true;
}

List *
hm_options_from_sql(List *defelems, bool reset, List **heap_options)
{
	List *given = NIL;
	ListCell *cell;

	*heap_options = NIL;
	foreach (cell, defelems)
	{
		DefElem *def = lfirst_node(DefElem, cell);
		char *name = sql_name(def);
		int id;

		if (is_listed(heap_names, name))
		{
			*heap_options = lappend(*heap_options, def);
			continue;
		}
		id = identify(name);
		if (id == HM_OPT_ARRIVAL)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("option \"%s\" is for the staging functions only", name),
					errhint("In a table, records arrive in commit order. To order them by a "
							"column, use the option \"ordering\"."));
		if (id == HM_OPT_ON_ERROR)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("option \"%s\" is not an option of a table", name),
					errhint("Give it to upsert(), apply_changes() or apply_messages()."));
		if (reset && def->arg != NULL)
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("RESET takes no value for option \"%s\"", name));
		if (id >= 0)
			given = add_option(given, id, name, reset ? NULL : sql_value(def, id));
	}
	return given;
}

const char *
hm_first_own_option(List *defelems)
{
	ListCell *cell;

	foreach (cell, defelems)
	{
		char *name = sql_name(lfirst_node(DefElem, cell));

		if (find_spelling(name, NULL) >= 0 || is_listed(ignored_names, name))
			return name;
	}
	return NULL;
}

/* A JSON string, number or boolean as text.  Anything else is an error. */
static char *
jsonb_scalar(const JsonbValue *value, const char *name)
{
	switch (value->type)
	{
		case jbvString:
			return pnstrdup(value->val.string.val, value->val.string.len);
		case jbvNumeric:
			return DatumGetCString(
				DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
		case jbvBool:
			return value->val.boolean ? "true" : "false";
		default:
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid value for option \"%s\"", name),
					errhint("Give a string, a number or a boolean. A list may be an array of "
							"strings."));
	}
}

/* The option's value as text.  For a list of columns, an array's elements are joined. */
static char *
jsonb_value(const JsonbValue *value, HmOptionId id, const char *name)
{
	HmOptionKind kind = hm_options[id].kind;
	const char *separator = kind == HM_KIND_GROUPS ? "; " : ", ";
	StringInfoData list;

	if (value->type != jbvBinary || !JsonContainerIsArray(value->val.binary.data) ||
		kind < HM_KIND_COLUMNS || kind > HM_KIND_GROUPS)
		return jsonb_scalar(value, name);

	initStringInfo(&list);
	for (uint32 i = 0; i < JsonContainerSize(value->val.binary.data); i++)
		appendStringInfo(
			&list, "%s%s", i > 0 ? separator : "",
			jsonb_scalar(getIthJsonbValueFromContainer(value->val.binary.data, i), name));
	return list.data;
}

List *
hm_options_from_jsonb(Jsonb *options)
{
	List *given = NIL;
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue value;

	if (options == NULL)
		return NIL;
	if (!JB_ROOT_IS_OBJECT(options))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options must be a JSON object"),
				errhint("For example: {\"ordering\": \"ts\"}."));

	iterator = JsonbIteratorInit(&options->root);
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		char *name;
		int id;

		if (token != WJB_KEY)
			continue;
		name = pnstrdup(value.val.string.val, value.val.string.len);
		id = identify(name);
		(void) JsonbIteratorNext(&iterator, &value, true);
		if (id >= 0 && value.type != jbvNull)
			given = add_option(given, id, name, jsonb_value(&value, id, name));
	}
	return given;
}
