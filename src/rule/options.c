/*
 * options.c
 *	  The table of options and presets, and the reading of their keywords.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "parser/scansup.h"
#include "utils/varlena.h"

#include "rule/options.h"
#include "rule/types.h"

static const HmKeyword merge_modes[] = {{"commit_time", HM_COMMIT_TIME},
										{"event_time", HM_EVENT_TIME},
										{"custom", HM_CUSTOM},
										{"commit_time_ordering", HM_COMMIT_TIME},
										{"event_time_ordering", HM_EVENT_TIME},
										{NULL}};

static const HmKeyword directions[] = {{"desc", true}, {"asc", false}, {NULL}};

static const HmKeyword ties[] = {{"last", HM_TIE_LAST}, {"first", HM_TIE_FIRST}, {NULL}};

static const HmKeyword null_orderings[] = {
	{"error", HM_NULL_ORDERING_ERROR}, {"lowest", HM_NULL_ORDERING_LOWEST}, {NULL}};

static const HmKeyword stale_updates[] = {
	{"apply", HM_STALE_APPLY}, {"skip", HM_STALE_SKIP}, {"error", HM_STALE_ERROR}, {NULL}};

static const HmKeyword partial_updates[] = {{"none", HM_PARTIAL_NONE},
											{"ignore_nulls", HM_PARTIAL_IGNORE_NULLS},
											{"ignore_defaults", HM_PARTIAL_IGNORE_DEFAULTS},
											{"fill_unavailable", HM_PARTIAL_FILL_UNAVAILABLE},
											{"ignore_unlisted", HM_PARTIAL_IGNORE_UNLISTED},
											{NULL}};

static const HmKeyword column_merges[] = {{"sum", HM_COLUMN_SUM},
										  {"min", HM_COLUMN_MIN},
										  {"max", HM_COLUMN_MAX},
										  {"first", HM_COLUMN_FIRST},
										  {"last", HM_COLUMN_LAST},
										  {"union", HM_COLUMN_UNION},
										  {NULL}};

static const HmKeyword table_types[] = {{"mor", HM_MERGE_ON_READ},
										{"cow", HM_COPY_ON_WRITE},
										{"merge_on_read", HM_MERGE_ON_READ},
										{"copy_on_write", HM_COPY_ON_WRITE},
										{NULL}};

static const HmKeyword base_layouts[] = {
	{"sorted", HM_LAYOUT_SORTED}, {"heap", HM_LAYOUT_HEAP}, {NULL}};

static const HmKeyword reports[] = {
	{"record", HM_REPORT_RECORD}, {"outcome", HM_REPORT_OUTCOME}, {NULL}};

/* Whether INSERT alone will do */
static const HmKeyword privileges[] = {{"update", false}, {"insert", true}, {NULL}};

/* Whether to set bad records aside */
static const HmKeyword error_actions[] = {{"fail", false}, {"reject", true}, {NULL}};

/* Whether a column begins a group, as the rule constraint says it */
static const HmKeyword group_roles[] = {{"orders", true}, {NULL}};

static const HmKeyword switches[] = {{"on", true},	   {"off", false}, {"true", true},
									 {"false", false}, {"yes", true},  {"no", false},
									 {"1", true},	   {"0", false},   {NULL}};

/* The prefix under which Hudi 1.1 stores a table's merge properties */
#define MERGE_PROPERTY "hoodie.record.merge.property."

/* clang-format off */
const HmOption hm_options[HM_NUM_OPTIONS] = {
	[HM_OPT_PRIMARY_KEY] = {"primary_key", HM_KIND_COLUMNS, NULL, NULL,
		{"primaryKey", "hoodie.datasource.write.recordkey.field", "hoodie.table.recordkey.fields"}},
	[HM_OPT_GLOBAL_KEY] = {"global_key", HM_KIND_KEYWORD, switches, NULL, {"index.global.enabled"}},
	[HM_OPT_PAYLOAD] = {"payload", HM_KIND_PAYLOAD, NULL, NULL,
		{"payloadClass", "payload.class", "write.payload.class",
		 "hoodie.datasource.write.payload.class", "hoodie.compaction.payload.class"}},
	[HM_OPT_MERGE_MODE] = {"merge_mode", HM_KIND_KEYWORD, merge_modes, NULL,
		{"recordMergeMode", "hoodie.record.merge.mode", "hoodie.write.record.merge.mode"}},
	[HM_OPT_MERGE_KEY] = {"merge_key", HM_KIND_COLUMNS},
	[HM_OPT_ORDERING] = {"ordering", HM_KIND_ORDERING, directions, NULL,
		{"preCombineField", "orderingFields"}}, /* and those in hudi_rules.c */
	[HM_OPT_ON_TIE] = {"on_tie", HM_KIND_KEYWORD, ties, "last"},
	[HM_OPT_NULL_ORDERING] = {"null_ordering", HM_KIND_KEYWORD, null_orderings, "error"},
	[HM_OPT_ON_STALE_UPDATE] = {"on_stale_update", HM_KIND_KEYWORD, stale_updates, "apply"},
	[HM_OPT_DELETE_COLUMN] = {"delete_column", HM_KIND_COLUMN, NULL, NULL,
		{"hoodie.payload.delete.field", MERGE_PROPERTY "hoodie.payload.delete.field"}},
	[HM_OPT_DELETE_VALUE] = {"delete_value", HM_KIND_COLUMN_VALUE, NULL, NULL,
		{"hoodie.payload.delete.marker", MERGE_PROPERTY "hoodie.payload.delete.marker"}},
	[HM_OPT_PARTIAL_UPDATE] = {"partial_update", HM_KIND_KEYWORD, partial_updates, "none",
		{"hoodie.table.partial.update.mode"}},
	[HM_OPT_UNAVAILABLE_VALUE] = {"unavailable_value", HM_KIND_TEXT, NULL,
		"__debezium_unavailable_value",
		{"hoodie.write.partial.update.unavailable.value",
		 MERGE_PROPERTY "hoodie.write.partial.update.unavailable.value"}},
	[HM_OPT_MISSING_COLUMN] = {"missing_column", HM_KIND_COLUMN},
	[HM_OPT_COLUMN_VERSIONS] = {"column_versions", HM_KIND_KEYWORD, switches},
	[HM_OPT_COLUMN_MERGE] = {"column_merge", HM_KIND_COLUMN_WORDS, column_merges},
	[HM_OPT_COLUMN_GROUPS] = {"column_groups", HM_KIND_GROUPS, group_roles},
	[HM_OPT_INSERT_ONLY] = {"insert_only", HM_KIND_COLUMNS},
	[HM_OPT_MERGE_FUNCTION] = {"merge_function", HM_KIND_FUNCTION},
	[HM_OPT_ARRIVAL] = {"arrival", HM_KIND_COLUMN},
	[HM_OPT_ON_ERROR] = {"on_error", HM_KIND_KEYWORD, error_actions},
	[HM_OPT_TABLE_TYPE] = {"table_type", HM_KIND_KEYWORD, table_types, "mor",
		{"type", "table.type", "hoodie.table.type", "hoodie.datasource.write.table.type",
		 "hoodie.datasource.write.storage.type"}},
	[HM_OPT_TOMBSTONE_RETENTION] = {"tombstone_retention", HM_KIND_INTERVAL},
	[HM_OPT_HISTORY_RETENTION] = {"history_retention", HM_KIND_INTERVAL},
	[HM_OPT_BASE_LAYOUT] = {"base_layout", HM_KIND_KEYWORD, base_layouts},
	[HM_OPT_REPORT] = {"report", HM_KIND_KEYWORD, reports},
	[HM_OPT_UPSERT_NEEDS] = {"upsert_needs", HM_KIND_KEYWORD, privileges},
	[HM_OPT_MAX_FUTURE] = {"max_future", HM_KIND_INTERVAL},
	[HM_OPT_AUTO_COMPACT] = {"auto_compact", HM_KIND_KEYWORD, switches, "on"},
	[HM_OPT_COMPACT_AFTER_RECORDS] = {"compact_after_records", HM_KIND_INTEGER, NULL, "100000"},
	[HM_OPT_COMPACT_AFTER] = {"compact_after", HM_KIND_INTERVAL, NULL, "1 minute"},
	[HM_OPT_NOT_NULL] = {"not_null", HM_KIND_COLUMNS},
};

const HmPreset hm_presets[] = {
	{"OverwriteWithLatestAvroPayload", {
		[HM_OPT_MERGE_MODE] = "commit_time"}},
	{"DefaultHoodieRecordPayload", {
		[HM_OPT_MERGE_MODE] = "event_time"}},
	{"EventTimeAvroPayload", {
		[HM_OPT_MERGE_MODE] = "event_time"}},
	{"FirstValueAvroPayload", {
		[HM_OPT_MERGE_MODE] = "event_time",
		[HM_OPT_ON_TIE] = "first"}},
	{"OverwriteNonDefaultsWithLatestAvroPayload", {
		[HM_OPT_MERGE_MODE] = "commit_time",
		[HM_OPT_PARTIAL_UPDATE] = "ignore_defaults"}},
	{"PartialUpdateAvroPayload", {
		[HM_OPT_MERGE_MODE] = "event_time",
		[HM_OPT_PARTIAL_UPDATE] = "ignore_defaults"}},
	{"PostgresDebeziumAvroPayload", {
		[HM_OPT_MERGE_MODE] = "event_time",
		[HM_OPT_ORDERING] = "_event_lsn",
		[HM_OPT_PARTIAL_UPDATE] = "fill_unavailable",
		[HM_OPT_DELETE_COLUMN] = "_change_operation_type",
		[HM_OPT_DELETE_VALUE] = "d"}},
	{"MySqlDebeziumAvroPayload", {
		[HM_OPT_MERGE_MODE] = "event_time",
		[HM_OPT_ORDERING] = "_event_bin_file, _event_pos",
		[HM_OPT_DELETE_COLUMN] = "_change_operation_type",
		[HM_OPT_DELETE_VALUE] = "d"}},
	{"AWSDmsAvroPayload", {
		[HM_OPT_MERGE_MODE] = "commit_time",
		[HM_OPT_DELETE_COLUMN] = "Op",
		[HM_OPT_DELETE_VALUE] = "D"}},
	{NULL},
};
/* clang-format on */

/* A class of the same name in somebody else's package is other code, with other rules. */
#define HUDI_PACKAGE "org.apache.hudi."

int
hm_option_by_name(const char *name)
{
	for (int id = 0; id < HM_NUM_OPTIONS; id++)
		if (strcmp(hm_options[id].name, name) == 0)
			return id;
	return -1;
}

int
hm_keyword_value(const HmKeyword *keywords, const char *word)
{
	for (; keywords->word != NULL; keywords++)
		if (pg_strcasecmp(keywords->word, word) == 0)
			return keywords->value;
	return -1;
}

const char *
hm_keyword_word(const HmKeyword *keywords, int value)
{
	for (; keywords->word != NULL; keywords++)
		if (keywords->value == value)
			return keywords->word;
	elog(ERROR, "no keyword has the value %d", value);
}

int
hm_preset_by_name(const char *name)
{
	for (int i = 0; hm_presets[i].name != NULL; i++)
		if (pg_strcasecmp(hm_presets[i].name, name) == 0)
			return i;
	return -1;
}

static char *
trimmed(const char *text)
{
	size_t length;

	while (scanner_isspace(*text))
		text++;
	length = strlen(text);
	while (length > 0 && scanner_isspace(text[length - 1]))
		length--;
	return pnstrdup(text, length);
}

int
hm_read_keyword(const HmGivenOption *given, const char *word)
{
	const HmKeyword *keywords = hm_options[given->id].keywords;
	HmNearest nearest = {trimmed(word)};
	int value = hm_keyword_value(keywords, nearest.word);
	StringInfoData valid;

	if (value >= 0)
		return value;

	initStringInfo(&valid);
	for (const HmKeyword *keyword = keywords; keyword->word != NULL; keyword++)
	{
		hm_nearest_consider(&nearest, keyword->word);
		if (hm_keyword_word(keywords, keyword->value) == keyword->word)
			appendStringInfo(&valid, "%s\"%s\"", valid.len > 0 ? ", " : "", keyword->word);
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"%s\": \"%s\"", given->spelling, word),
			nearest.best != NULL ? errhint("Perhaps you meant \"%s\". Valid values are %s.",
										   nearest.best, valid.data)
								 : errhint("Valid values are %s.", valid.data));
}

const char *
hm_hudi_class_name(const char *name)
{
	const char *dot = strrchr(name, '.');

	if (dot == NULL)
		return name;
	return pg_strncasecmp(name, HUDI_PACKAGE, strlen(HUDI_PACKAGE)) == 0 ? dot + 1 : NULL;
}

int
hm_read_payload(const HmGivenOption *given)
{
	const char *name = trimmed(given->text);
	const char *dot = strrchr(name, '.');
	HmNearest nearest = {dot != NULL ? dot + 1 : name};
	int preset = hm_preset_by_name(nearest.word);

	if (preset >= 0 && hm_hudi_class_name(name) != NULL)
		return preset;

	for (int i = 0; hm_presets[i].name != NULL; i++)
		hm_nearest_consider(&nearest, hm_presets[i].name);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"%s\": \"%s\"", given->spelling, given->text),
			errdetail("Only Hudi's own payload classes have a preset."),
			nearest.best != NULL
				? errhint("Perhaps you meant \"%s\". For a rule of your own, use merge_function.",
						  nearest.best)
				: errhint("For a rule of your own, use merge_function."));
}

static char *
folded(const char *text)
{
	char *copy = pstrdup(text);

	for (char *c = copy; *c != '\0'; c++)
		*c = (char) pg_ascii_tolower((unsigned char) *c);
	return copy;
}

void
hm_nearest_consider(HmNearest *nearest, const char *candidate)
{
	size_t word_length = strlen(nearest->word);
	size_t candidate_length = strlen(candidate);
	int distance;

	/* Too long to be near, and measuring it would take long. */
	if (word_length > 2 * candidate_length)
		return;

	distance = varstr_levenshtein(folded(nearest->word), (int) word_length, folded(candidate),
								  (int) candidate_length, 1, 1, 1, true);
	if (distance <= Max(word_length, candidate_length) / 2 &&
		(nearest->best == NULL || distance < nearest->distance))
	{
		nearest->best = candidate;
		nearest->distance = distance;
	}
}
