/*
 * settings.c
 *	  Reading option values against a row type, applying presets and defaults, and showing them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "rule/merge_function.h"
#include "rule/settings.h"
#include "util/setting.h"

int
hm_fix_value_styles(void)
{
	static const char *const styles[][2] = {
		{"datestyle", "ISO, YMD"},	 {"intervalstyle", "postgres"}, {"timezone", "UTC"},
		{"extra_float_digits", "3"}, {"bytea_output", "hex"},		{"array_nulls", "on"}};
	int level = NewGUCNestLevel();

	for (int i = 0; i < lengthof(styles); i++)
		hm_set_for_now(styles[i][0], styles[i][1]);
	return level;
}

/* A value as text that does not depend on the session's date, float and bytea styles. */
static char *
value_to_text(Oid type, Datum value)
{
	Oid output;
	bool is_varlena;
	int level;
	char *string;

	/*
	 * Write these two as a cast to text does, not as their output functions do, so that
	 * delete_value still matches the rows after its column is retyped to text.
	 */
	if (type == BOOLOID)
		return DatumGetBool(value) ? "true" : "false";
	if (type == BPCHAROID)
		return TextDatumGetCString(DirectFunctionCall1(rtrim1, value));

	getTypeOutputInfo(type, &output, &is_varlena);
	level = hm_fix_value_styles();
	string = OidOutputFunctionCall(output, value);
	AtEOXact_GUC(true, level);
	return string;
}

static void
name_option_in_error(void *arg)
{
	errcontext("value of option \"%s\"", (const char *) arg);
}

/*
 * Parse the option's text with the type's input function.  That function's errors do not name the
 * option, so an error context does.
 */
static void
read_value(HmSetting *setting, const HmGivenOption *given, Oid type, int32 typmod)
{
	ErrorContextCallback context = {error_context_stack, name_option_in_error,
									unconstify(char *, given->spelling)};
	Oid input;
	Oid ioparam;

	getTypeInputInfo(type, &input, &ioparam);
	error_context_stack = &context;
	setting->value = OidInputFunctionCall(input, pstrdup(given->text), ioparam, typmod);
	error_context_stack = context.previous;
	setting->type = getBaseType(type);
}

bool
hm_is_valid_age(const Interval *age)
{
	double years = (double) age->month / MONTHS_PER_YEAR +
				   (age->day + (double) age->time / USECS_PER_DAY) / DAYS_PER_YEAR;

	return age->month >= 0 && age->day >= 0 && age->time >= 0 && years <= 1000;
}

static void
read_interval(HmSetting *setting, const HmGivenOption *given)
{
	read_value(setting, given, INTERVALOID, -1);
	if (!hm_is_valid_age(DatumGetIntervalP(setting->value)))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"%s\": \"%s\"", given->spelling, given->text),
				errhint("Give an interval from zero to 1000 years, with no negative part."));
}

static void
read_integer(HmSetting *setting, const HmGivenOption *given)
{
	char *end;

	errno = 0;
	setting->number = strtoi64(given->text, &end, 10);
	if (errno != 0 || end[strspn(end, " ")] != '\0' || setting->number < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"%s\": \"%s\"", given->spelling, given->text),
				errhint("Give a positive integer."));
}

/* The attribute that delete_column names, or NULL if the option is unset. */
static Form_pg_attribute
delete_column(const HmSettings *settings, TupleDesc desc)
{
	List *columns = settings->of[HM_OPT_DELETE_COLUMN].columns;

	if (columns == NIL)
		return NULL;
	return TupleDescAttr(desc, ((HmListedColumn *) linitial(columns))->attnum - 1);
}

/* Parse delete_value as a value of delete_column, which must be set already. */
static void
read_delete_value(HmSettings *settings, const HmGivenOption *given, TupleDesc desc)
{
	Form_pg_attribute column = delete_column(settings, desc);

	if (column == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" needs the option \"delete_column\"", given->spelling),
				errhint("Name the column that holds the value, or leave out both options."));
	read_value(&settings->of[given->id], given, column->atttypid, column->atttypmod);
}

/* Replace one setting with the parsed value of 'given', or unset it if that has no text. */
static void
read_setting(HmSettings *settings, const HmGivenOption *given, HmSettingOrigin origin,
			 TupleDesc desc)
{
	HmSetting *setting = &settings->of[given->id];

	*setting = (HmSetting){HM_UNSET};
	if (given->text == NULL)
		return;

	setting->origin = origin;
	switch (hm_options[given->id].kind)
	{
		case HM_KIND_KEYWORD:
			setting->number = hm_read_keyword(given, given->text);
			break;
		case HM_KIND_PAYLOAD:
			setting->number = hm_read_payload(given);
			break;
		case HM_KIND_INTEGER:
			read_integer(setting, given);
			break;
		case HM_KIND_COLUMN:
		case HM_KIND_COLUMNS:
		case HM_KIND_ORDERING:
		case HM_KIND_COLUMN_WORDS:
		case HM_KIND_GROUPS:
			setting->columns = hm_read_columns(given, desc);
			break;
		case HM_KIND_TEXT:
			read_value(setting, given, TEXTOID, -1);
			break;
		case HM_KIND_INTERVAL:
			read_interval(setting, given);
			break;
		case HM_KIND_COLUMN_VALUE:
			read_delete_value(settings, given, desc);
			break;
		case HM_KIND_FUNCTION:
			setting->type = REGPROCEDUREOID;
			setting->value = ObjectIdGetDatum(hm_find_merge_function(given, desc));
			break;
	}
}

/* Give an unset option a value that the user did not write.  A NULL 'text' leaves it unset. */
static void
imply(HmSettings *settings, HmOptionId id, const char *text, TupleDesc desc)
{
	HmGivenOption option = {id, hm_options[id].name, text};

	if (settings->of[id].origin == HM_UNSET)
		read_setting(settings, &option, HM_IMPLIED, desc);
}

const HmPreset *
hm_settings_preset(const HmSettings *settings)
{
	const HmSetting *payload = &settings->of[HM_OPT_PAYLOAD];

	return payload->origin == HM_UNSET ? NULL : &hm_presets[payload->number];
}

static void
name_preset_in_error(void *arg)
{
	errcontext("preset of payload %s, whose column names other options can override",
			   (const char *) arg);
}

static bool
delete_column_is_boolean(const HmSettings *settings, TupleDesc desc)
{
	Form_pg_attribute column = delete_column(settings, desc);

	return column != NULL && getBaseType(column->atttypid) == BOOLOID;
}

/*
 * Give an unset option the preset's value, if that must be stored: columns, so that they follow
 * renames, and delete_value.  Keywords are left to hm_settings_in_force().  A boolean delete column
 * keeps its default, true, instead of the preset's letter.
 */
static void
imply_from_preset(HmSettings *settings, HmOptionId id, TupleDesc desc)
{
	const HmPreset *preset = hm_settings_preset(settings);
	ErrorContextCallback context = {error_context_stack, name_preset_in_error};

	if (preset == NULL || hm_options[id].kind == HM_KIND_KEYWORD ||
		(id == HM_OPT_DELETE_VALUE && delete_column_is_boolean(settings, desc)))
		return;

	context.arg = unconstify(char *, preset->name);
	error_context_stack = &context;
	imply(settings, id, preset->values[id], desc);
	error_context_stack = context.previous;
}

/*
 * Convert delete_value through text to its column's type, since the column may have been replaced
 * or retyped.  A preset's value is dropped if the column is now boolean.
 */
static void
reread_delete_value(HmSettings *settings, TupleDesc desc)
{
	HmSetting *setting = &settings->of[HM_OPT_DELETE_VALUE];
	HmGivenOption option = {HM_OPT_DELETE_VALUE, hm_options[HM_OPT_DELETE_VALUE].name};

	if (setting->origin == HM_UNSET)
		return;
	if (setting->origin == HM_GIVEN || !delete_column_is_boolean(settings, desc))
		option.text = value_to_text(setting->type, setting->value);
	read_setting(settings, &option, setting->origin, desc);
}

void
hm_settings_apply(HmSettings *settings, List *given, TupleDesc desc)
{
	const HmPreset *old_preset = hm_settings_preset(settings);

	for (int id = 0; id < HM_OPT_NOT_NULL; id++)
	{
		const HmGivenOption *option = hm_given_option(given, id);
		bool by_preset = settings->of[id].origin == HM_IMPLIED && id != HM_OPT_BASE_LAYOUT;

		/* A change of payload takes back what the old preset implied. */
		if (by_preset && hm_settings_preset(settings) != old_preset)
			settings->of[id] = (HmSetting){HM_UNSET};

		if (option != NULL && (option->text != NULL || !by_preset))
			read_setting(settings, option, HM_GIVEN, desc);
		else if (id == HM_OPT_DELETE_VALUE)
			reread_delete_value(settings, desc);

		imply_from_preset(settings, id, desc);
	}
}

/* The mode that the other options suggest when neither the user nor a preset gives one. */
static const char *
default_merge_mode(const HmSettings *settings)
{
	if (settings->of[HM_OPT_MERGE_FUNCTION].origin != HM_UNSET)
		return "custom";
	return settings->of[HM_OPT_ORDERING].origin != HM_UNSET ? "event_time" : "commit_time";
}

HmSettings *
hm_settings_in_force(const HmSettings *settings, TupleDesc desc)
{
	const HmPreset *preset = hm_settings_preset(settings);
	HmSettings *result = palloc(sizeof(HmSettings));

	*result = *settings;

	/* Hudi calls the mode "custom" whenever a payload class decides. */
	if (preset != NULL && result->of[HM_OPT_MERGE_MODE].number == HM_CUSTOM)
		result->of[HM_OPT_MERGE_MODE].origin = HM_UNSET;

	for (int id = 0; id < HM_NUM_OPTIONS; id++)
	{
		if (preset != NULL && hm_options[id].kind == HM_KIND_KEYWORD)
			imply(result, id, preset->values[id], desc);
		imply(result, id, hm_options[id].default_value, desc);
	}
	imply(result, HM_OPT_MERGE_MODE, default_merge_mode(result), desc);
	if (delete_column_is_boolean(result, desc))
		imply(result, HM_OPT_DELETE_VALUE, "true", desc);
	return result;
}

char *
hm_setting_to_text(const HmSettings *settings, HmOptionId id, TupleDesc desc)
{
	const HmSetting *setting = &settings->of[id];

	switch (hm_options[id].kind)
	{
		case HM_KIND_KEYWORD:
			return pstrdup(hm_keyword_word(hm_options[id].keywords, (int) setting->number));
		case HM_KIND_PAYLOAD:
			return pstrdup(hm_presets[setting->number].name);
		case HM_KIND_INTEGER:
			return psprintf(INT64_FORMAT, setting->number);
		case HM_KIND_COLUMN:
		case HM_KIND_COLUMNS:
		case HM_KIND_ORDERING:
		case HM_KIND_COLUMN_WORDS:
		case HM_KIND_GROUPS:
			return hm_columns_to_text(id, setting->columns, desc);
		case HM_KIND_TEXT:
		case HM_KIND_INTERVAL:
		case HM_KIND_COLUMN_VALUE:
			return value_to_text(setting->type, setting->value);
		case HM_KIND_FUNCTION:
			return hm_merge_function_name(DatumGetObjectId(setting->value));
	}
	pg_unreachable();
}
