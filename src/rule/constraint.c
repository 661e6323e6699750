/*
 * constraint.c
 *	  Writing the rule constraint.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "rule/constraint.h"

/* The raw parse tree of 'text'::type. */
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

/* A setting's value, as a literal of its type. */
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

/* Append "$n" to 'spec', where n is the argument's place in the list; add it if it is new. */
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

/*
 * Append " name=value" or " name~value" to 'spec'.  Columns and typed values become references to
 * 'arguments'; keywords, presets and integers are written out.
 */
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
	appendStringInfoString(&spec, HM_RULE_CONSTRAINT_FORMAT);
	for (int id = 0; id < HM_NUM_OPTIONS; id++)
		if (settings->of[id].origin != HM_UNSET && hm_option_is_stored(id))
			write_setting(&spec, &arguments, settings, id, desc);
	arguments = lcons(typed_literal(spec.data, TEXTOID), arguments);

	for (; arguments != NIL; arguments = list_copy_tail(arguments, FUNC_MAX_ARGS))
		terms = lappend(terms, makeFuncCall(list_make2(makeString("hudimerge"), makeString("rule")),
											list_truncate(list_copy(arguments), FUNC_MAX_ARGS),
											COERCE_EXPLICIT_CALL, -1));
	return (Node *) makeBoolExpr(OR_EXPR, terms, -1);
}
