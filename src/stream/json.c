/*
 * json.c
 *	  Building nodes from PostgreSQL's JSON lexer, and from jsonb's entries.
 *
 * pg_parse_json() and JsonbIteratorNext() would do, but the one copies every name and scalar, and
 * the other allocates for every container.  Most of a message is never looked at.
 */
#include "postgres.h"

#include "common/int.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/jsonfuncs.h"

#include "compat.h"
#include "stream/json.h"

#define NODES_AT_ONCE 32
#define UTF8_BYTE_ORDER_MARK "\xEF\xBB\xBF"

typedef struct Parser
{
	HmChars text;
	const HmJson *known;
	JsonLexContext *lexer;
	HmJson *spare;
	int nspare;
} Parser;

static JsonLexContext *
make_lexer(HmChars text, bool unescapes)
{
#if PG_VERSION_NUM >= 170000
	return makeJsonLexContextCstringLen(NULL, text.data, text.length, GetDatabaseEncoding(),
										unescapes);
#else
	return makeJsonLexContextCstringLen(unconstify(char *, text.data), text.length,
										GetDatabaseEncoding(), unescapes);
#endif
}

/* The text is not JSON.  Have PostgreSQL's parser say why. */
static HM_NORETURN void
report_syntax_error(const Parser *parser)
{
	pg_parse_json_or_ereport(make_lexer(parser->text, false), &nullSemAction);
	elog(ERROR, "valid JSON was not understood");
}

static inline void
advance(Parser *parser)
{
	if (json_lex(parser->lexer) != JSON_SUCCESS)
		report_syntax_error(parser);
}

static inline bool
take(Parser *parser, JsonTokenType token)
{
	if (parser->lexer->token_type != token)
		return false;
	advance(parser);
	return true;
}

static inline HmChars
current_token(const Parser *parser)
{
	const JsonLexContext *lexer = parser->lexer;

	return (HmChars){lexer->token_start, (int) (lexer->token_terminator - lexer->token_start)};
}

/* The contents of a string token. */
static HmChars
unquote(HmChars token)
{
	JsonLexContext *lexer;

	if (memchr(token.data, '\\', token.length) == NULL)
		return (HmChars){token.data + 1, token.length - 2};
	lexer = make_lexer(token, true);
	pg_parse_json_or_ereport(lexer, &nullSemAction);
	return (HmChars){lexer->strval->data, lexer->strval->len};
}

/* If the object that begins here is the known one, make it the current token. */
static bool
skip_known(Parser *parser)
{
	const HmJson *known = parser->known;
	JsonLexContext *lexer = parser->lexer;

	if (known == NULL || known->is_binary ||
		parser->text.data + parser->text.length - lexer->token_start < known->raw.length ||
		memcmp(lexer->token_start, known->raw.data, known->raw.length) != 0)
		return false;
	lexer->token_terminator = lexer->token_start + known->raw.length;
	return true;
}

static HmJson *parse_value(Parser *parser);

/* Parse a container from its opening bracket, and stop at its closing one. */
static void
parse_container(Parser *parser, HmJson *json, JsonTokenType closing)
{
	HmJson **link = &json->first;

	check_stack_depth();
	advance(parser);
	for (bool more = parser->lexer->token_type != closing; more;
		 more = take(parser, JSON_TOKEN_COMMA))
	{
		HmChars name = {0};

		if (json->kind == HM_JSON_OBJECT)
		{
			name = current_token(parser);
			if (!take(parser, JSON_TOKEN_STRING) || !take(parser, JSON_TOKEN_COLON))
				report_syntax_error(parser);
			name = unquote(name);
		}
		*link = parse_value(parser);
		(*link)->name = name;
		link = &(*link)->next;
	}
	if (parser->lexer->token_type != closing)
		report_syntax_error(parser);
}

static HmJson *
parse_value(Parser *parser)
{
	HmJson *json;

	if (parser->nspare == 0)
	{
		CHECK_FOR_INTERRUPTS();
		parser->spare = palloc(sizeof(HmJson) * NODES_AT_ONCE);
		parser->nspare = NODES_AT_ONCE;
	}
	json = &parser->spare[--parser->nspare];
	*json = (HmJson){.raw.data = parser->lexer->token_start, .is_ready = true};

	switch (parser->lexer->token_type)
	{
		case JSON_TOKEN_NULL:
			json->kind = HM_JSON_NULL;
			break;
		case JSON_TOKEN_TRUE:
		case JSON_TOKEN_FALSE:
			json->kind = HM_JSON_BOOLEAN;
			break;
		case JSON_TOKEN_NUMBER:
			json->kind = HM_JSON_NUMBER;
			break;
		case JSON_TOKEN_STRING:
			json->kind = HM_JSON_STRING;
			json->is_ready = false;
			break;
		case JSON_TOKEN_ARRAY_START:
			json->kind = HM_JSON_ARRAY;
			parse_container(parser, json, JSON_TOKEN_ARRAY_END);
			break;
		case JSON_TOKEN_OBJECT_START:
			json->kind = HM_JSON_OBJECT;
			json->is_ready = !skip_known(parser);
			if (json->is_ready)
				parse_container(parser, json, JSON_TOKEN_OBJECT_END);
			break;
		default:
			report_syntax_error(parser);
	}
	json->raw.length = (int) (parser->lexer->token_terminator - json->raw.data);
	advance(parser);
	return json;
}

HmJson *
hm_json_parse(HmChars text, const HmJson *known)
{
	Parser parser = {text, known, make_lexer(text, false)};
	HmJson *json;

	advance(&parser);
	json = parse_value(&parser);
	if (parser.lexer->token_type != JSON_TOKEN_END)
		report_syntax_error(&parser);
	return json;
}

HmChars
hm_json_trim(HmChars text)
{
	HmChars mark = hm_chars(UTF8_BYTE_ORDER_MARK);
	int start = 0;

	if (text.length >= mark.length && memcmp(text.data, mark.data, mark.length) == 0)
		start = mark.length;
	while (start < text.length && strchr(" \t\r\n", text.data[start]) != NULL)
		start++;
	return (HmChars){text.data + start, text.length - start};
}

/* Make a node of the jsonb entry whose data lies between these offsets. */
static inline void
read_entry(HmJson *json, JEntry entry, const char *base, uint32 start, uint32 end)
{
	if (JBE_ISSTRING(entry))
		*json =
			(HmJson){HM_JSON_STRING, .is_ready = true, .raw = {base + start, (int) (end - start)}};
	else if (JBE_ISNULL(entry))
		*json = (HmJson){HM_JSON_NULL, .is_ready = true, .raw = hm_chars("null")};
	else if (JBE_ISBOOL(entry))
		*json = (HmJson){HM_JSON_BOOLEAN, .is_ready = true,
						 .raw = hm_chars(JBE_ISBOOL_TRUE(entry) ? "true" : "false")};
	else
	{
		start = INTALIGN(start);
		*json =
			(HmJson){HM_JSON_NUMBER, .is_binary = true, .raw = {base + start, (int) (end - start)}};
		if (JBE_ISCONTAINER(entry))
			json->kind = JsonContainerIsObject((const JsonbContainer *) json->raw.data)
							 ? HM_JSON_OBJECT
							 : HM_JSON_ARRAY;
	}
}

/* Make a chain of nodes of a jsonb container.  An object has its keys first, then its values. */
static HmJson *
read_container(const JsonbContainer *container)
{
	int count = (int) JsonContainerSize(container);
	int nkeys = JsonContainerIsObject(container) ? count : 0;
	const char *base = (const char *) &container->children[nkeys + count];
	uint32 key_offset = 0;
	uint32 offset;
	HmJson *nodes;

	if (count == 0)
		return NULL;
	offset = getJsonbOffset(container, nkeys);
	nodes = palloc_extended(sizeof(HmJson) * count, MCXT_ALLOC_HUGE);
	for (int i = 0; i < count; i++)
	{
		uint32 start = offset;

		JBE_ADVANCE_OFFSET(offset, container->children[nkeys + i]);
		read_entry(&nodes[i], container->children[nkeys + i], base, start, offset);
		nodes[i].next = i + 1 < count ? &nodes[i + 1] : NULL;
		if (nkeys > 0)
		{
			start = key_offset;
			JBE_ADVANCE_OFFSET(key_offset, container->children[i]);
			nodes[i].name = (HmChars){base + start, (int) (key_offset - start)};
		}
	}
	return nodes;
}

HmJson *
hm_json_of_jsonb(Jsonb *jsonb)
{
	HmJson *json;

	if (JB_ROOT_IS_SCALAR(jsonb))
		return read_container(&jsonb->root);
	json = palloc(sizeof(HmJson));
	*json = (HmJson){JB_ROOT_IS_OBJECT(jsonb) ? HM_JSON_OBJECT : HM_JSON_ARRAY, .is_binary = true,
					 .raw = {(const char *) &jsonb->root, (int) (VARSIZE(jsonb) - VARHDRSZ)}};
	return json;
}

HmJson *
hm_json_first(HmJson *json)
{
	Assert(json->kind == HM_JSON_ARRAY || json->kind == HM_JSON_OBJECT);
	if (!json->is_ready)
	{
		json->first = json->is_binary ? read_container((const JsonbContainer *) json->raw.data)
									  : hm_json_parse(json->raw, NULL)->first;
		json->is_ready = true;
	}
	return json->first;
}

HmChars
hm_json_chars(HmJson *json)
{
	if (json->kind == HM_JSON_ARRAY || json->kind == HM_JSON_OBJECT)
		return json->is_binary ? hm_chars(JsonbToCString(NULL, (JsonbContainer *) json->raw.data,
														 json->raw.length))
							   : json->raw;
	if (!json->is_ready)
	{
		json->raw = json->is_binary ? hm_chars(DatumGetCString(DirectFunctionCall1(
										  numeric_out, PointerGetDatum(json->raw.data))))
									: unquote(json->raw);
		json->is_binary = false;
		json->is_ready = true;
	}
	return json->raw;
}

HmJson *
hm_json_find(HmJson *json, HmChars name)
{
	HmJson *found = NULL;

	if (!hm_json_is(json, HM_JSON_OBJECT))
		return NULL;

	/* If a text has the name twice, the last one counts, as it would in jsonb. */
	for (HmJson *member = hm_json_first(json); member != NULL; member = member->next)
		if (hm_chars_equal(member->name, name))
			found = member;
	return hm_json_is(found, HM_JSON_NULL) ? NULL : found;
}

HmChars
hm_chars_of_text(Datum text)
{
	return (HmChars){VARDATA_ANY(DatumGetPointer(text)),
					 (int) VARSIZE_ANY_EXHDR(DatumGetPointer(text))};
}

bool
hm_chars_to_int64(HmChars chars, int64 *result)
{
	bool is_negative = chars.length > 0 && chars.data[0] == '-';
	int64 negated = 0; /* the least int64 has no positive counterpart */

	if (chars.length == (int) is_negative)
		return false;
	for (int i = is_negative; i < chars.length; i++)
		if (chars.data[i] < '0' || chars.data[i] > '9' ||
			pg_mul_s64_overflow(negated, 10, &negated) ||
			pg_sub_s64_overflow(negated, chars.data[i] - '0', &negated))
			return false;
	*result = negated;
	return is_negative || !pg_sub_s64_overflow(0, negated, result);
}

bool
hm_json_to_int64(HmJson *json, int64 *result)
{
	return (hm_json_is(json, HM_JSON_NUMBER) || hm_json_is(json, HM_JSON_STRING)) &&
		   hm_chars_to_int64(hm_json_chars(json), result);
}

HmJson *
hm_json_copy(const HmJson *json)
{
	HmJson *copy = palloc(sizeof(HmJson));

	Assert(json->kind == HM_JSON_ARRAY || json->kind == HM_JSON_OBJECT);
	*copy = (HmJson){json->kind, .is_binary = json->is_binary,
					 .raw = {hm_chars_to_cstring(json->raw), json->raw.length}};
	return copy;
}

bool
hm_json_is_identical(const HmJson *a, const HmJson *b)
{
	return a->is_binary == b->is_binary && hm_chars_equal(a->raw, b->raw);
}
