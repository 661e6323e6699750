/*
 * columns.c
 *	  Lists of columns in option values.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "common/string.h"
#include "lib/stringinfo.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/formatting.h"

#include "rule/columns.h"

HmListedColumn *
hm_listed_column(AttrNumber attnum, int word)
{
	HmListedColumn *column = palloc(sizeof(HmListedColumn));

	column->attnum = attnum;
	column->word = word;
	return column;
}

bool
hm_lists_column(List *columns, AttrNumber attnum)
{
	ListCell *cell;

	foreach (cell, columns)
		if (((HmListedColumn *) lfirst(cell))->attnum == attnum)
			return true;
	return false;
}

/* Compare ignoring case.  A name that is not ASCII is folded by the database's collation. */
static bool
same_but_for_case(const char *name, const char *other)
{
	if (pg_is_ascii(name))
		return pg_strcasecmp(name, other) == 0;
	return strcmp(str_tolower(name, strlen(name), DEFAULT_COLLATION_OID),
				  str_tolower(other, strlen(other), DEFAULT_COLLATION_OID)) == 0;
}

/*
 * Count the columns that match 'name', and set '*found' to one of them.  An exact match counts as
 * the only one; otherwise case is ignored.
 */
static int
match_column(TupleDesc desc, const char *name, AttrNumber *found)
{
	int matches = 0;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);

		if (attr->attisdropped || !same_but_for_case(name, NameStr(attr->attname)))
			continue;
		*found = (AttrNumber) (i + 1);
		if (strcmp(name, NameStr(attr->attname)) == 0)
			return 1;
		matches++;
	}
	return matches;
}

AttrNumber
hm_find_column(TupleDesc desc, const char *name)
{
	AttrNumber attnum = InvalidAttrNumber;

	return match_column(desc, name, &attnum) == 1 ? attnum : InvalidAttrNumber;
}

/* Like hm_find_column(), but raises an error on failure.  Cuts 'name' to an identifier's length. */
static AttrNumber
require_column(const HmGivenOption *given, TupleDesc desc, char *name)
{
	HmNearest nearest = {name};
	AttrNumber attnum = InvalidAttrNumber;
	int matches;

	truncate_identifier(name, (int) strlen(name), false);
	matches = match_column(desc, name, &attnum);
	if (matches == 1)
		return attnum;
	if (matches > 1)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
				errmsg("column \"%s\" named in option \"%s\" is ambiguous", name, given->spelling),
				errhint("Spell it in the column's own case, such as \"%s\".",
						hm_column_name(desc, attnum)));

	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			hm_nearest_consider(&nearest, NameStr(TupleDescAttr(desc, i)->attname));
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("column \"%s\" named in option \"%s\" does not exist", name, given->spelling),
			nearest.best != NULL ? errhint("Perhaps you meant \"%s\".", nearest.best) : 0);
}

static void
syntax_error(const HmGivenOption *given, const char *detail)
{
	static const char *const examples[] = {[HM_KIND_COLUMN] = "a",
										   [HM_KIND_COLUMNS] = "a, b",
										   [HM_KIND_ORDERING] = "a, b desc",
										   [HM_KIND_COLUMN_WORDS] = "a: sum, b: min",
										   [HM_KIND_GROUPS] = "a_at: a, b; c_at: c"};

	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"%s\": \"%s\"", given->spelling, given->text),
			errdetail("%s", detail),
			errhint("Write it like '%s', with double quotes around a name that has spaces or "
					"punctuation.",
					examples[hm_options[given->id].kind]));
}

static const char *
skip_spaces(const char *at)
{
	while (scanner_isspace(*at))
		at++;
	return at;
}

/* Read an unquoted word, which may be empty, and move the cursor past it and any spaces. */
static char *
read_word(const HmGivenOption *given, const char **cursor)
{
	const char *stops = hm_options[given->id].kind == HM_KIND_GROUPS ? ",:\";" : ",:\"";
	const char *start = skip_spaces(*cursor);
	const char *end = start;

	while (strchr(stops, *end) == NULL && !scanner_isspace(*end))
		end++;
	*cursor = skip_spaces(end);
	return pnstrdup(start, end - start);
}

/* Like read_word(), but also takes a name in double quotes, in which "" stands for a quote. */
static char *
read_name(const HmGivenOption *given, const char **cursor)
{
	const char *at = skip_spaces(*cursor);
	StringInfoData name;

	if (*at != '"')
		return read_word(given, cursor);

	initStringInfo(&name);
	for (at++; *at != '"' || at[1] == '"'; at++)
	{
		if (*at == '\0')
			syntax_error(given, "A quoted name is not closed.");
		if (*at == '"')
			at++;
		appendStringInfoChar(&name, *at);
	}
	*cursor = skip_spaces(at + 1);
	return name.data;
}

/* Read the keyword after a column's name, as in "a desc" or "a: sum".  Returns its value, or 0. */
static int
read_qualifier(const HmGivenOption *given, const char **cursor)
{
	char *word;

	switch (hm_options[given->id].kind)
	{
		case HM_KIND_ORDERING:
			word = read_word(given, cursor);
			return *word == '\0' ? 0 : hm_read_keyword(given, word);
		case HM_KIND_COLUMN_WORDS:
			if (**cursor != ':')
				syntax_error(given, "A column is not followed by a colon.");
			(*cursor)++;
			return hm_read_keyword(given, read_word(given, cursor));
		default:
			return 0;
	}
}

/* Read a name, and return its column, which must not be in the list yet. */
static AttrNumber
read_new_column(const HmGivenOption *given, const char **cursor, TupleDesc desc, List *columns)
{
	char *name = read_name(given, cursor);
	AttrNumber attnum;

	if (*name == '\0')
		syntax_error(given, "A column name is missing.");
	attnum = require_column(given, desc, name);
	if (hm_lists_column(columns, attnum))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("column \"%s\" appears twice in option \"%s\"", hm_column_name(desc, attnum),
					   given->spelling));
	return attnum;
}

/* The last group may end in a semicolon too. */
static List *
read_groups(const HmGivenOption *given, TupleDesc desc)
{
	const char *cursor = given->text;
	List *columns = NIL;

	do
	{
		columns =
			lappend(columns, hm_listed_column(read_new_column(given, &cursor, desc, columns), 1));
		if (*cursor != ':')
			syntax_error(given, "A group's ordering column is not followed by a colon.");
		do
		{
			cursor++;
			columns = lappend(columns,
							  hm_listed_column(read_new_column(given, &cursor, desc, columns), 0));
		} while (*cursor == ',');

		if (*cursor == ';')
			cursor = skip_spaces(cursor + 1);
		else if (*cursor != '\0')
			syntax_error(given, "A comma or a semicolon is missing.");
	} while (*cursor != '\0');
	return columns;
}

int
hm_most_columns(const HmOption *option)
{
	if (option->kind == HM_KIND_COLUMN)
		return 1;
	return option->kind > HM_KIND_ORDERING || option == &hm_options[HM_OPT_INSERT_ONLY]
			   ? MaxTupleAttributeNumber
			   : INDEX_MAX_KEYS;
}

List *
hm_read_columns(const HmGivenOption *given, TupleDesc desc)
{
	HmOptionKind kind = hm_options[given->id].kind;
	const char *cursor = given->text;
	List *columns = NIL;

	if (kind == HM_KIND_GROUPS)
		return read_groups(given, desc);

	/* A lone name needs no quotes, whatever is in it, unless it could be a list. */
	if (kind != HM_KIND_COLUMN_WORDS && strpbrk(cursor, ",\"") == NULL)
	{
		AttrNumber attnum = hm_find_column(desc, cursor);

		if (attnum != InvalidAttrNumber)
			return list_make1(hm_listed_column(attnum, 0));
	}

	for (;;)
	{
		AttrNumber attnum = read_new_column(given, &cursor, desc, columns);

		columns = lappend(columns, hm_listed_column(attnum, read_qualifier(given, &cursor)));
		if (*cursor == '\0')
			break;
		if (kind == HM_KIND_COLUMN)
			syntax_error(given, "It takes one column.");
		if (*cursor++ != ',')
			syntax_error(given, "A comma is missing.");
	}
	if (list_length(columns) > hm_most_columns(&hm_options[given->id]))
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("option \"%s\" cannot name more than %d columns", given->spelling,
					   INDEX_MAX_KEYS));
	return columns;
}

/* SQL's keywords and capitals mean nothing in a list, so fewer names need quotes than in SQL. */
static const char *
quote_name(const char *name)
{
	return strpbrk(name, ",:\" \t\n\r\f\v") != NULL ? quote_identifier(name) : name;
}

static char *
groups_to_text(List *columns, TupleDesc desc)
{
	const char *separator = "";
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach (cell, columns)
	{
		HmListedColumn *column = lfirst(cell);
		const char *name = hm_column_name(desc, column->attnum);

		appendStringInfo(&text, "%s%s", column->word != 0 && text.len > 0 ? "; " : separator,
						 strchr(name, ';') != NULL ? quote_identifier(name) : quote_name(name));
		separator = column->word != 0 ? ": " : ", ";
	}
	return text.data;
}

char *
hm_columns_to_text(HmOptionId id, List *columns, TupleDesc desc)
{
	const HmOption *option = &hm_options[id];
	StringInfoData text;
	ListCell *cell;

	if (option->kind == HM_KIND_GROUPS)
		return groups_to_text(columns, desc);
	initStringInfo(&text);
	foreach (cell, columns)
	{
		HmListedColumn *column = lfirst(cell);

		appendStringInfo(&text, "%s%s", text.len > 0 ? ", " : "",
						 quote_name(hm_column_name(desc, column->attnum)));
		if (column->word != 0)
			appendStringInfo(&text, "%s %s", option->kind == HM_KIND_COLUMN_WORDS ? ":" : "",
							 hm_keyword_word(option->keywords, column->word));
	}
	return text.data;
}
