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

#include "rule/hudi_options.h"
#include "rule/options.h"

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

/* The options read so far from one list. */
typedef struct Reading
{
	List *given;
	List *implied; /* by the values of Hudi's options; these yield to 'given' */
} Reading;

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
			if (hm_matches(spelling, name))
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
		return "To partition a table, use PARTITION BY.";

	find_spelling(name, &nearest);
	hm_consider_names(&nearest, heap_names);
	hm_consider_hudi_names(&nearest);
	if (nearest.best != NULL)
		return psprintf("Perhaps you meant \"%s\".", nearest.best);

	initStringInfo(&hint);
	for (int id = 0; id < HM_OPT_NOT_NULL; id++)
		appendStringInfo(&hint, "%s%s", hint.len > 0 ? ", " : "", hm_options[id].name);
	return psprintf("The options of hudimerge are %s.", hint.data);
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

/* Do two texts give an option the same value, as 'mor' and 'MERGE_ON_READ' do? */
static bool
mean_the_same(const HmOption *option, const char *text, const char *other)
{
	if (strcmp(text, other) == 0)
		return true;
	if (option->kind == HM_KIND_KEYWORD)
	{
		int value = hm_keyword_value(option->keywords, text);

		return value >= 0 && value == hm_keyword_value(option->keywords, other);
	}
	if (option->kind == HM_KIND_PAYLOAD)
	{
		text = hm_hudi_class_name(text);
		other = hm_hudi_class_name(other);
		return text != NULL && other != NULL && pg_strcasecmp(text, other) == 0;
	}
	return false;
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
		if (text != NULL && !mean_the_same(&hm_options[id], earlier->text, text))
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

/*
 * Act on a name that is neither an option of ours nor one of its spellings: map it, ignore it with
 * a NOTICE, or raise an error.  'value' is NULL if it does not matter, or to reset the option.
 */
static void
read_other_option(Reading *reading, const char *name, const char *value)
{
	const HmHudiAnswer *answer = hm_hudi_answer(name, value);

	if (answer == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unrecognized option \"%s\"", name), errhint("%s", hint_for_unknown(name)));

	if (answer->verdict == HM_HUDI_SPELLS)
		reading->given = add_option(reading->given, answer->id, name, value);
	else if (answer->verdict == HM_HUDI_IMPLIES)
		reading->implied =
			add_option(reading->implied, answer->id, name, value != NULL ? answer->text : NULL);
	else if (answer->verdict == HM_HUDI_REFUSED && value != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unsupported value for option \"%s\": \"%s\"", name, value),
				errdetail("%s", answer->detail), errhint("%s", answer->hint));
	else
		ereport(NOTICE, errmsg("ignoring option \"%s\"", name), errdetail("%s", answer->detail),
				answer->hint != NULL ? errhint("%s", answer->hint) : 0);
}

/* The given options, and those implied ones that were not given. */
static List *
finish_reading(Reading *reading)
{
	ListCell *cell;

	foreach (cell, reading->implied)
		if (hm_given_option(reading->given, ((HmGivenOption *) lfirst(cell))->id) == NULL)
			reading->given = lappend(reading->given, lfirst(cell));
	return reading->given;
}

/* The option's name with its prefix, as in toast.vacuum_truncate. */
static char *
sql_name(const DefElem *def)
{
	if (def->defnamespace != NULL)
		return psprintf("%s.%s", def->defnamespace, def->defname);
	return def->defname;
}

/* An option's value as text; 'id' is -1 for one of Hudi's.  Only auto_compact may have none. */
static char *
sql_value(DefElem *def, int id)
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

		if (id == HM_OPT_MERGE_FUNCTION)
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

		if (!hm_is_listed(heap_names, name) && find_spelling(name, NULL) < HM_OPT_AUTO_COMPACT)
			return false;
	}
	return true;
}

List *
hm_options_from_sql(List *defelems, bool reset, List **heap_options)
{
	Reading reading = {NIL};
	ListCell *cell;

	*heap_options = NIL;
	foreach (cell, defelems)
	{
		DefElem *def = lfirst_node(DefElem, cell);
		char *name = sql_name(def);
		int id;

		if (hm_is_listed(heap_names, name))
		{
			*heap_options = lappend(*heap_options, def);
			continue;
		}
		id = find_spelling(name, NULL);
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
			reading.given = add_option(reading.given, id, name, reset ? NULL : sql_value(def, id));
		else
			read_other_option(&reading, name,
							  !reset && hm_hudi_value_matters(name) ? sql_value(def, id) : NULL);
	}
	return finish_reading(&reading);
}

const char *
hm_first_own_option(List *defelems)
{
	ListCell *cell;

	foreach (cell, defelems)
	{
		char *name = sql_name(lfirst_node(DefElem, cell));

		if (find_spelling(name, NULL) >= 0 || hm_hudi_answer(name, NULL) != NULL)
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
jsonb_value(const JsonbValue *value, HmOptionKind kind, const char *name)
{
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
	Reading reading = {NIL};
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
		id = find_spelling(name, NULL);
		(void) JsonbIteratorNext(&iterator, &value, true);
		if (id < 0 && !hm_hudi_value_matters(name))
			read_other_option(&reading, name, NULL);
		else if (value.type == jbvNull)
			continue;
		else if (id < 0)
			read_other_option(&reading, name, jsonb_value(&value, HM_KIND_COLUMNS, name));
		else
			reading.given =
				add_option(reading.given, id, name, jsonb_value(&value, hm_options[id].kind, name));
	}
	return finish_reading(&reading);
}
