/*
 * constraint.c
 *	  Writing and reading the rule constraint constraint.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "rule/constraint.h"

#define FORMAT_VERSION "v1"

static bool
is_stored(HmOptionId id)
{
	return id != HM_OPT_PRIMARY_KEY && id != HM_OPT_ARRIVAL;
}

static Node *
typed_literal(const char *text, Oid type)
{
	A_Const *literal = makeNode(A_Const);
	TypeCast *cast = makeNode(TypeCast);

	literal->val.sval.type = T_String;
	literal->val.sval.sval = pstrdup(text);
	literal->location = -1;
	cast->arg = (Node *) literal;
	cast->typeName = makeTypeNameFromOid(type, -1);
	cast->location = -1;
	return (Node *) cast;
}

static Node *
value_argument(const HmSetting *setting)
{
	Oid output;
	bool is_varlena;

	/* By number, so that neither the search path nor a schema's privileges come into it. */
	getTypeOutputInfo(setting->type == REGPROCEDUREOID ? OIDOID : setting->type, &output,
					  &is_varlena);
	return typed_literal(OidOutputFunctionCall(output, setting->value), setting->type);
}

static Node *
column_argument(TupleDesc desc, AttrNumber attnum)
{
	ColumnRef *column = makeNode(ColumnRef);

	column->fields = list_make1(makeString(pstrdup(hm_column_name(desc, attnum))));
	column->location = -1;
	return (Node *) column;
}

static void
write_reference(StringInfo spec, List **arguments, Node *argument)
{
	int position = 0;

	while (position < list_length(*arguments) && !equal(list_nth(*arguments, position), argument))
		position++;
	if (position == list_length(*arguments))
		*arguments = lappend(*arguments, argument);
	appendStringInfo(spec, "$%d", position + 1);
}

static void
write_setting(StringInfo spec, List **arguments, const HmSettings *settings, HmOptionId id,
			  TupleDesc desc)
{
	const HmSetting *setting = &settings->of[id];
	ListCell *cell;

	appendStringInfo(spec, " %s%c", hm_options[id].name, setting->origin == HM_GIVEN ? '=' : '~');
	if (OidIsValid(setting->type))
		write_reference(spec, arguments, value_argument(setting));
	else if (setting->columns == NIL)
		appendStringInfoString(spec, hm_setting_to_text(settings, id, desc));

	foreach (cell, setting->columns)
	{
		HmListedColumn *column = lfirst(cell);

		if (foreach_current_index(cell) > 0)
			appendStringInfoChar(spec, ',');
		write_reference(spec, arguments, column_argument(desc, column->attnum));
		if (column->word != 0)
			appendStringInfo(spec, ":%s", hm_keyword_word(hm_options[id].keywords, column->word));
	}
}

Node *
hm_rule_constraint_expression(const HmSettings *settings, TupleDesc desc)
{
	List *arguments = NIL;
	List *terms = list_make1(typed_literal("true", BOOLOID));
	StringInfoData spec;

	initStringInfo(&spec);
	appendStringInfoString(&spec, FORMAT_VERSION);
	for (int id = 0; id < HM_NUM_OPTIONS; id++)
		if (settings->of[id].origin != HM_UNSET && is_stored(id))
			write_setting(&spec, &arguments, settings, id, desc);
	arguments = lcons(typed_literal(spec.data, TEXTOID), arguments);

	for (; arguments != NIL; arguments = list_copy_tail(arguments, FUNC_MAX_ARGS))
		terms = lappend(terms, makeFuncCall(list_make2(makeString("hudimerge"), makeString("rule")),
											list_truncate(list_copy(arguments), FUNC_MAX_ARGS),
											COERCE_EXPLICIT_CALL, -1));
	return (Node *) makeBoolExpr(OR_EXPR, terms, -1);
}

/*
 * A table's owner can write any constraint under the rule constraint's name, so reading trusts
 * nothing.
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

static Node *
read_reference(ConstraintReader *reader, const char *text)
{
	int64 position;

	require(reader, text[0] == '$');
	position = read_number(reader, text + 1);
	require(reader, position < list_length(reader->arguments));
	return list_nth(reader->arguments, (int) position);
}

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
	require(reader,
			option->kind == HM_KIND_COLUMN_WORDS ||
				list_length(columns) <= (option->kind == HM_KIND_COLUMN ? 1 : INDEX_MAX_KEYS));
	return columns;
}

/* 'type' is InvalidOid if any will do. */
static void
read_value(ConstraintReader *reader, HmSetting *setting, const char *text, Oid type)
{
	Const *constant = (Const *) read_reference(reader, text);

	require(reader, IsA(constant, Const) && !constant->constisnull &&
						(constant->consttype == type || !OidIsValid(type)));
	setting->type = constant->consttype;
	setting->value = constant->constvalue;
}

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
	require(reader, id >= 0 && is_stored(id) && settings->of[id].origin == HM_UNSET);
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

static void
collect_arguments(ConstraintReader *reader, BoolExpr *rule_constraint)
{
	Const *first;
	ListCell *cell;

	require(reader, IsA(rule_constraint, BoolExpr) && rule_constraint->boolop == OR_EXPR);
	first = linitial(rule_constraint->args);
	require(reader, IsA(first, Const) && !first->constisnull && DatumGetBool(first->constvalue));
	for_each_from (cell, rule_constraint->args, 1)
	{
		require(reader, IsA(lfirst(cell), FuncExpr));
		reader->arguments = list_concat(reader->arguments, lfirst_node(FuncExpr, cell)->args);
	}
	require(reader, reader->arguments != NIL);
}

HmSettings *
hm_settings_of_table(Relation rel)
{
	const ConstrCheck *rule_constraint = hm_find_rule_constraint(rel);
	HmSettings *settings = palloc0(sizeof(HmSettings));
	ConstraintReader reader = {rel};
	Const *spec;
	char *rest;
	char *version;

	if (rule_constraint == NULL)
		return settings;

	collect_arguments(&reader, stringToNode(rule_constraint->ccbin));
	spec = linitial(reader.arguments);
	require(&reader, IsA(spec, Const) && spec->consttype == TEXTOID && !spec->constisnull);
	rest = TextDatumGetCString(spec->constvalue);

	version = next_part(&rest, ' ');
	if (strcmp(version, FORMAT_VERSION) != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the rule of table \"%s\" has unknown format \"%s\"",
					   RelationGetRelationName(rel), version),
				errhint("It may have been written by a later version of hudimerge."));

	while (rest != NULL)
		read_setting(&reader, settings, next_part(&rest, ' '));
	return settings;
}
