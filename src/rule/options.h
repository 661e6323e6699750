/*
 * options.h
 *	  Every option and preset, declared once: names, Hudi's spellings, values and defaults.
 */
#ifndef HM_OPTIONS_H
#define HM_OPTIONS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/*
 * Options are read in this order, so one comes after any that its value depends on.  The numbers
 * are not stored.  See README for what an option's position decides.
 */
typedef enum HmOptionId
{
	HM_OPT_PRIMARY_KEY,
	HM_OPT_GLOBAL_KEY,
	HM_OPT_PAYLOAD,
	HM_OPT_MERGE_MODE,
	HM_OPT_MERGE_KEY,
	HM_OPT_ORDERING,
	HM_OPT_ON_TIE,
	HM_OPT_NULL_ORDERING,
	HM_OPT_ON_STALE_UPDATE,
	HM_OPT_DELETE_COLUMN,
	HM_OPT_DELETE_VALUE,
	HM_OPT_PARTIAL_UPDATE,
	HM_OPT_UNAVAILABLE_VALUE,
	HM_OPT_MISSING_COLUMN,
	HM_OPT_COLUMN_VERSIONS,
	HM_OPT_COLUMN_MERGE,
	HM_OPT_COLUMN_GROUPS,
	HM_OPT_INSERT_ONLY,
	HM_OPT_MERGE_FUNCTION,
	HM_OPT_ARRIVAL,
	HM_OPT_ON_ERROR,
	HM_OPT_TABLE_TYPE,
	HM_OPT_TOMBSTONE_RETENTION,
	HM_OPT_HISTORY_RETENTION,
	HM_OPT_BASE_LAYOUT,
	HM_OPT_REPORT,
	HM_OPT_UPSERT_NEEDS,
	HM_OPT_MAX_FUTURE,
	HM_OPT_AUTO_COMPACT, /* from here on, they only say when to compact */
	HM_OPT_COMPACT_AFTER_RECORDS,
	HM_OPT_COMPACT_AFTER,
	HM_OPT_NOT_NULL /* never given: the columns that we made NOT NULL */
} HmOptionId;

#define HM_NUM_OPTIONS (HM_OPT_NOT_NULL + 1)

/* The syntax of an option's value.  It also decides which fields of HmSetting hold the value. */
typedef enum HmOptionKind
{
	HM_KIND_KEYWORD,
	HM_KIND_PAYLOAD,
	HM_KIND_INTEGER,
	HM_KIND_COLUMN,
	HM_KIND_COLUMNS,	  /* a, b */
	HM_KIND_ORDERING,	  /* a, b desc */
	HM_KIND_COLUMN_WORDS, /* a: sum, b: min */
	HM_KIND_GROUPS,		  /* a: b, c; d: e */
	HM_KIND_TEXT,
	HM_KIND_INTERVAL,
	HM_KIND_COLUMN_VALUE, /* of delete_column's type */
	HM_KIND_FUNCTION
} HmOptionKind;

/*
 * One word that an option accepts.  An array of these ends with a NULL word.  The first word for a
 * value is its canonical one, which rule constraints store.
 */
typedef struct HmKeyword
{
	const char *word;
	int value;
} HmKeyword;

#define HM_MAX_SPELLINGS 5

typedef struct HmOption
{
	const char *name;
	HmOptionKind kind;
	const HmKeyword *keywords; /* its values, or the words that go with its columns */
	const char *default_value;
	const char *spellings[HM_MAX_SPELLINGS]; /* Hudi's */
} HmOption;

extern const HmOption hm_options[HM_NUM_OPTIONS];

/* The option values that one of Hudi's payload classes stands for; NULL where it says nothing. */
typedef struct HmPreset
{
	const char *name;
	const char *values[HM_NUM_OPTIONS];
} HmPreset;

extern const HmPreset hm_presets[];

/* One option as the user wrote it. */
typedef struct HmGivenOption
{
	HmOptionId id;
	const char *spelling;
	const char *text; /* NULL resets it */
} HmGivenOption;

/* The HmOptionId with exactly this canonical name, or -1. */
extern int hm_option_by_name(const char *name);

/* The value of a word, ignoring case, or -1 if it is not in the list. */
extern int hm_keyword_value(const HmKeyword *keywords, const char *word);

/* The canonical word for a value, which must be in the list. */
extern const char *hm_keyword_word(const HmKeyword *keywords, int value);

/* A preset's position in hm_presets, ignoring case, or -1. */
extern int hm_preset_by_name(const char *name);

/* The value of 'word' among the option's keywords.  An unknown word is an error with a hint. */
extern int hm_read_keyword(const HmGivenOption *given, const char *word);

/* A class's name without Hudi's package.  NULL if it is in any other package. */
extern const char *hm_hudi_class_name(const char *name);

/*
 * The position in hm_presets of the class that the option names, with or without Hudi's package.
 * Any other class is an error.
 */
extern int hm_read_payload(const HmGivenOption *given);

/*
 * Sort a WITH, SET or RESET list of DefElems into ours, returned as HmGivenOptions, and heap's own.
 * Any other name is an error, or a NOTICE if it is a setting of Hudi's that means nothing here.
 */
extern List *hm_options_from_sql(List *defelems, bool reset, List **heap_options);

/*
 * The same for a staging function's JSON object, which has no heap options.  'options' may be NULL,
 * and a JSON null counts as not given.
 */
extern List *hm_options_from_jsonb(Jsonb *options);

/* The name of the first DefElem that is an option of ours or Hudi's, or NULL. */
extern const char *hm_first_own_option(List *defelems);

/* Is each of these DefElems heap's, or one of ours that says only when to compact? */
extern bool hm_options_leave_rule_alone(List *defelems);

/* Find an option in a list of HmGivenOptions; NULL if it is not there. */
extern const HmGivenOption *hm_given_option(List *given, HmOptionId id);

/* A search for the "Perhaps you meant" of a misspelt word.  Set 'word' and zero the rest. */
typedef struct HmNearest
{
	const char *word;
	const char *best; /* NULL while none is near */
	int distance;
} HmNearest;

/* Make 'candidate' the best so far if it is near the word, and nearer than the earlier ones. */
extern void hm_nearest_consider(HmNearest *nearest, const char *candidate);

#endif
