/*
 * options.c
 *	  Reading the options of apply_changes() and apply_messages().
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/varlena.h"

#include "rule/options.h"
#include "stream/json.h"
#include "stream/options.h"

typedef enum Option
{
	FORMAT,
	COLUMN,
	SOURCE_TABLE,
	ON_NEW_COLUMN,
	ON_NULL_ARRAY,
	SNAPSHOT_POSITION,
	ON_ERROR,
	DECIMAL_HANDLING_MODE,
	TIME_PRECISION_MODE,
	BINARY_HANDLING_MODE
} Option;

static const HmKeyword names[] = {{"format", FORMAT},
								  {"column", COLUMN},
								  {"source_table", SOURCE_TABLE},
								  {"on_new_column", ON_NEW_COLUMN},
								  {"on_null_array", ON_NULL_ARRAY},
								  {"snapshot_position", SNAPSHOT_POSITION},
								  {"on_error", ON_ERROR},
								  {"decimal_handling_mode", DECIMAL_HANDLING_MODE},
								  {"time_precision_mode", TIME_PRECISION_MODE},
								  {"binary_handling_mode", BINARY_HANDLING_MODE},
								  {NULL}};

static const HmKeyword formats[] = {
	{"debezium", HM_FORMAT_DEBEZIUM}, {"wal2json", HM_FORMAT_WAL2JSON}, {NULL}};
static const HmKeyword on_new_column[] = {{"error", HM_NEW_COLUMN_ERROR},
										  {"ignore", HM_NEW_COLUMN_IGNORE},
										  {"add", HM_NEW_COLUMN_ADD},
										  {NULL}};
static const HmKeyword on_null_array[] = {{"error", HM_NULL_ARRAY_ERROR},
										  {"null", HM_NULL_ARRAY_NULL},
										  {"keep", HM_NULL_ARRAY_KEEP},
										  {NULL}};
static const HmKeyword snapshot_positions[] = {{"lowest", false}, {"as_sent", true}, {NULL}};
static const HmKeyword on_error[] = {{"fail", false}, {"reject", true}, {NULL}};
static const HmKeyword decimal_modes[] = {{"precise", HM_DECIMALS_PRECISE},
										  {"double", HM_DECIMALS_READABLE},
										  {"string", HM_DECIMALS_READABLE},
										  {NULL}};
static const HmKeyword time_modes[] = {
	{"adaptive", HM_TIMES_ADAPTIVE},
	{"adaptive_time_microseconds", HM_TIMES_ADAPTIVE_TIME_MICROSECONDS},
	{"connect", HM_TIMES_MILLISECONDS},
	{"microseconds", HM_TIMES_MICROSECONDS},
	{"nanoseconds", HM_TIMES_NANOSECONDS},
	{"isostring", HM_TIMES_UNKNOWN},
	{"structured", HM_TIMES_UNKNOWN},
	{NULL}};
static const HmKeyword binary_modes[] = {{"bytes", HM_BINARY_BASE64},
										 {"base64", HM_BINARY_BASE64},
										 {"base64-url-safe", HM_BINARY_BASE64},
										 {"hex", HM_BINARY_HEX},
										 {NULL}};

static char *
list_words(const HmKeyword *keywords)
{
	StringInfoData list;

	initStringInfo(&list);
	for (; keywords->word != NULL; keywords++)
		appendStringInfo(&list, "%s%s", list.len > 0 ? ", " : "", keywords->word);
	return list.data;
}

static char *
string_of(const char *option, HmJson *value)
{
	if (value->kind != HM_JSON_STRING)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("option \"%s\" must be a string", option)));
	return hm_chars_to_cstring(hm_json_chars(value));
}

static int
keyword_of(const char *option, HmJson *value, const HmKeyword *keywords)
{
	char *word = string_of(option, value);
	int result = hm_keyword_value(keywords, word);

	if (result < 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("invalid value for option \"%s\": \"%s\"", option, word),
						errhint("Valid values are: %s.", list_words(keywords))));
	return result;
}

/* A table's name is taken as it is written, unless it has quotes: then it is read as in SQL. */
static char *
table_of(const char *option, HmJson *value)
{
	char *name = string_of(option, value);
	List *parts;

	if (strchr(name, '"') != NULL && SplitIdentifierString(pstrdup(name), '.', &parts) &&
		list_length(parts) == 2)
		return psprintf("%s.%s", (char *) linitial(parts), (char *) lsecond(parts));
	if (strchr(name, '.') == NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("invalid value for option \"%s\": \"%s\"", option, name),
						errhint("Give it as schema.table, or for MySQL as database.table.")));
	return name;
}

static List *
tables_of(const char *option, HmJson *value)
{
	List *tables = NIL;

	if (value->kind != HM_JSON_ARRAY || hm_json_first(value) == NULL)
		return list_make1(table_of(option, value));
	for (HmJson *element = hm_json_first(value); element != NULL; element = element->next)
		tables = lappend(tables, table_of(option, element));
	return tables;
}

static void
set_option(HmStreamOptions *options, Option option, const char *name, HmJson *value)
{
	switch (option)
	{
		case FORMAT:
			options->format = keyword_of(name, value, formats);
			break;
		case COLUMN:
			options->column = string_of(name, value);
			break;
		case SOURCE_TABLE:
			options->source_tables = tables_of(name, value);
			break;
		case ON_NEW_COLUMN:
			options->on_new_column = keyword_of(name, value, on_new_column);
			break;
		case ON_NULL_ARRAY:
			options->on_null_array = keyword_of(name, value, on_null_array);
			break;
		case SNAPSHOT_POSITION:
			options->snapshot_is_as_sent = keyword_of(name, value, snapshot_positions);
			break;
		case ON_ERROR:
			options->rejects = keyword_of(name, value, on_error);
			break;
		case DECIMAL_HANDLING_MODE:
			options->decimals = keyword_of(name, value, decimal_modes);
			break;
		case TIME_PRECISION_MODE:
			options->times = keyword_of(name, value, time_modes);
			break;
		case BINARY_HANDLING_MODE:
			options->binary = keyword_of(name, value, binary_modes);
			break;
	}
}

HmStreamOptions *
hm_stream_options(Jsonb *jsonb)
{
	HmStreamOptions *options = palloc0(sizeof(HmStreamOptions));
	HmJson *object = hm_json_of_jsonb(jsonb);
	bool has_format = false;

	if (object->kind != HM_JSON_OBJECT)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("options must be a JSON object"),
				 errhint("For example: {\"format\": \"debezium\"}.")));

	for (HmJson *member = hm_json_first(object); member != NULL; member = member->next)
	{
		char *name = hm_chars_to_cstring(member->name);
		int option = hm_keyword_value(names, name);

		if (option < 0)
			ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
							errmsg("unrecognized option \"%s\"", name),
							errhint("The options are: %s.", list_words(names))));
		if (member->kind == HM_JSON_NULL)
			continue;
		set_option(options, option, name, member);
		has_format |= option == FORMAT;
	}

	if (!has_format)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("option \"format\" is required"),
				 errhint("Valid values are: %s.", list_words(formats))));
	return options;
}
