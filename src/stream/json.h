/*
 * json.h
 *	  One view of a JSON value, whether it came as text or as jsonb.
 *
 * A node points into its document, which must outlast it.  Nodes are made in the current memory
 * context.  Strings are unescaped, and jsonb's containers opened, only when they are asked for, so
 * reading a node can allocate and change it.
 */
#ifndef HM_STREAM_JSON_H
#define HM_STREAM_JSON_H

#include "utils/jsonb.h"

typedef enum HmJsonKind
{
	HM_JSON_NULL,
	HM_JSON_BOOLEAN,
	HM_JSON_NUMBER,
	HM_JSON_STRING,
	HM_JSON_ARRAY,
	HM_JSON_OBJECT
} HmJsonKind;

/* Characters in the database's encoding, with no terminator */
typedef struct HmChars
{
	const char *data;
	int length;
} HmChars;

typedef struct HmJson
{
	HmJsonKind kind;
	HmChars name;		 /* of an object's member */
	struct HmJson *next; /* in its array or object */

	/* Private */
	bool is_binary; /* 'raw' is a Numeric or a JsonbContainer */
	bool is_ready;	/* 'raw' is a scalar's characters, or 'first' is set */
	HmChars raw;
	struct HmJson *first;
} HmJson;

/*
 * Parse a text, or raise the error that the json type would.  An object that has the very bytes of
 * 'known', which may be NULL, is passed over until it is read.
 */
extern HmJson *hm_json_parse(HmChars text, const HmJson *known);

/* Drop a byte order mark and white space from the start of a text. */
extern HmChars hm_json_trim(HmChars text);

/* The node of a whole jsonb, which is not TOASTed. */
extern HmJson *hm_json_of_jsonb(Jsonb *jsonb);

/* The first element or member of a container, or NULL. */
extern HmJson *hm_json_first(HmJson *json);

/* A string's contents, or the JSON text of any other value. */
extern HmChars hm_json_chars(HmJson *json);

/* The member of this name.  NULL if there is none, if it is null, or if 'json' is not an object. */
extern HmJson *hm_json_find(HmJson *json, HmChars name);

/* Is it a number, or a string of one, that is whole and fits?  'json' may be NULL. */
extern bool hm_json_to_int64(HmJson *json, int64 *result);

/* Copy a container and its part of the document. */
extern HmJson *hm_json_copy(const HmJson *json);

/* Do two containers have the same bytes? */
extern bool hm_json_is_identical(const HmJson *a, const HmJson *b);

/* The characters of a text that is not TOASTed, though it may be packed. */
extern HmChars hm_chars_of_text(Datum text);

/* Read an optional minus sign and digits.  Returns false for anything else, and on overflow. */
extern bool hm_chars_to_int64(HmChars chars, int64 *result);

static inline HmChars
hm_chars(const char *string)
{
	return (HmChars){string, (int) strlen(string)};
}

static inline bool
hm_chars_equal(HmChars a, HmChars b)
{
	return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

static inline char *
hm_chars_to_cstring(HmChars chars)
{
	char *string = palloc(chars.length + 1);

	memcpy(string, chars.data, chars.length);
	string[chars.length] = '\0';
	return string;
}

static inline HmJson *
hm_json_member(HmJson *json, const char *name)
{
	return hm_json_find(json, hm_chars(name));
}

static inline bool
hm_json_is(const HmJson *json, HmJsonKind kind)
{
	return json != NULL && json->kind == kind;
}

static inline bool
hm_json_is_string(HmJson *json, const char *string)
{
	return hm_json_is(json, HM_JSON_STRING) &&
		   hm_chars_equal(hm_json_chars(json), hm_chars(string));
}

#endif
