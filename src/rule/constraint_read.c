/*
 * constraint_read.c
 *	  Reading settings back from the rule constraint.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/primnodes.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "rule/constraint_read.h"

/*
 * The state of parsing a rule constraint.  A table's owner can give any constraint that name, so
 * each part is checked before it is used.
 */
typedef struct ConstraintReader
{
	Relation rel;
	List *arguments; /* the first is the specification */
} ConstraintReader;

#define require(reader, condition)                                                                 \
	do                                                                                             \
	{                                                                                              \
		if (!(condition))                                                                          \
			ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),                             \
					errmsg("constraint \"%s\" of table \"%s\" does not hold a valid rule",         \
						   HM_RULE_CONSTRAINT_NAME, RelationGetRelationName((reader)->rel)),       \
					errhint("That name is reserved. Set options with ALTER TABLE ... SET."));      \
	} while (0)

/* Cut off what comes before the separator, and move on; '*rest' is NULL after the last part. */
static char *
next_part(char **rest, char separator)
{
	char *part = *rest;

	*rest = strchr(part, separator);
	if (*rest != NULL)
		*(*rest)++ = '\0';
	return part;
}

/* Parse a positive integer. */
static int64
read_number(ConstraintReader *reader, const char *text)
{
	char *end;
	int64 number;

	errno = 0;
	number = strtoi64(text, &end, 10);
	require(reader, errno == 0 && *end == '\0' && number >= 1);
	return number;
}

/* The argument that "$n" refers to. */
static Node *
read_reference(ConstraintReader *reader, const char *text)
{
	int64 position;

	require(reader, text[0] == '$');
	position = read_number(reader, text + 1);
	require(reader, position < list_length(reader->arguments));
	return list_nth(reader->arguments, (int) position);
}

/* Parse a list such as "$1,$2:desc" into HmListedColumns.  Overwrites the separators in 'text'. */
static List *
read_columns(ConstraintReader *reader, const HmOption *option, char *text)
{
	List *columns = NIL;

	while (text != NULL)
	{
		char *word = next_part(&text, ',');
		Var *var = (Var *) read_reference(reader, next_part(&word, ':'));
		int value = 0;

		require(reader, IsA(var, Var) && var->varattno >= 1 &&
							var->varattno <= RelationGetNumberOfAttributes(reader->rel) &&
							!hm_lists_column(columns, var->varattno));
		require(reader,
				word != NULL ? option->keywords != NULL : option->kind != HM_KIND_COLUMN_WORDS);
		if (word != NULL)
			value = hm_keyword_value(option->keywords, word);
		require(reader, value >= 0);
		columns = lappend(columns, hm_listed_column(var->varattno, value));
	}
	require(reader, columns != NIL && list_length(columns) <= hm_most_columns(option));
	require(reader,
			option->kind != HM_KIND_GROUPS || ((HmListedColumn *) linitial(columns))->word != 0);
	return columns;
}

/*
 * Take a setting's value from the constant that 'text' refers to.  It must be of 'type', unless
 * that is InvalidOid.
 */
static void
read_value(ConstraintReader *reader, HmSetting *setting, const char *text, Oid type)
{
	Const *constant = (Const *) read_reference(reader, text);

	require(reader, IsA(constant, Const) && !constant->constisnull &&
						(constant->consttype == type || !OidIsValid(type)));
	setting->type = constant->consttype;
	setting->value = constant->constvalue;
}

/* Parse one "name=value" or "name~value" into 'settings'.  Modifies 'text'. */
static void
read_setting(ConstraintReader *reader, HmSettings *settings, char *text)
{
	char *sign = strpbrk(text, "=~");
	HmSettingOrigin origin;
	HmSetting *setting;
	int id;

	require(reader, sign != NULL);
	origin = *sign == '=' ? HM_GIVEN : HM_IMPLIED;
	*sign = '\0';
	id = hm_option_by_name(text);
	require(reader, id >= 0 && hm_option_is_stored(id) && settings->of[id].origin == HM_UNSET);
	text = sign + 1;

	setting = &settings->of[id];
	setting->origin = origin;
	switch (hm_options[id].kind)
	{
		case HM_KIND_KEYWORD:
			setting->number = hm_keyword_value(hm_options[id].keywords, text);
			break;
		case HM_KIND_PAYLOAD:
			setting->number = hm_preset_by_name(text);
			break;
		case HM_KIND_INTEGER:
			setting->number = read_number(reader, text);
			break;
		case HM_KIND_COLUMN:
		case HM_KIND_COLUMNS:
		case HM_KIND_ORDERING:
		case HM_KIND_COLUMN_WORDS:
		case HM_KIND_GROUPS:
			setting->columns = read_columns(reader, &hm_options[id], text);
			break;
		case HM_KIND_TEXT:
			read_value(reader, setting, text, TEXTOID);
			break;
		case HM_KIND_INTERVAL:
			read_value(reader, setting, text, INTERVALOID);
			require(reader, hm_is_valid_age(DatumGetIntervalP(setting->value)));
			break;
		case HM_KIND_COLUMN_VALUE:
			read_value(reader, setting, text, InvalidOid);
			break;
		case HM_KIND_FUNCTION:
			read_value(reader, setting, text, REGPROCEDUREOID);
			break;
	}
	require(reader, setting->number >= 0);
}

const ConstrCheck *
hm_find_rule_constraint(Relation rel)
{
	TupleConstr *constr = RelationGetDescr(rel)->constr;

	for (int i = 0; constr != NULL && i < constr->num_check; i++)
		if (strcmp(constr->check[i].ccname, HM_RULE_CONSTRAINT_NAME) == 0)
			return &constr->check[i];
	return NULL;
}

/* Check the shape "true OR f(...) OR ...", and join the calls' arguments into one list. */
static void
collect_arguments(ConstraintReader *reader, BoolExpr *expression)
{
	Const *first;
	ListCell *cell;

	require(reader, IsA(expression, BoolExpr) && expression->boolop == OR_EXPR);
	first = linitial(expression->args);
	require(reader, IsA(first, Const) && !first->constisnull && DatumGetBool(first->constvalue));
	for_each_from (cell, expression->args, 1)
	{
		require(reader, IsA(lfirst(cell), FuncExpr));
		reader->arguments = list_concat(reader->arguments, lfirst_node(FuncExpr, cell)->args);
	}
	require(reader, reader->arguments != NIL);
}

HmSettings *
hm_settings_of_table(Relation rel)
{
	const ConstrCheck *constraint = hm_find_rule_constraint(rel);
	HmSettings *settings = palloc0(sizeof(HmSettings));
	ConstraintReader reader = {rel};
	Const *spec;
	char *rest;
	char *version;

	if (constraint == NULL)
		return settings;

	collect_arguments(&reader, stringToNode(constraint->ccbin));
	spec = linitial(reader.arguments);
	require(&reader, IsA(spec, Const) && spec->consttype == TEXTOID && !spec->constisnull);
	rest = TextDatumGetCString(spec->constvalue);

	version = next_part(&rest, ' ');
	if (strcmp(version, HM_RULE_CONSTRAINT_FORMAT) != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the rule of table \"%s\" has unknown format \"%s\"",
					   RelationGetRelationName(rel), version),
				errhint("It may have been written by a later version of hudimerge."));

	while (rest != NULL)
		read_setting(&reader, settings, next_part(&rest, ' '));
	return settings;
}
