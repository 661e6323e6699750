/*
 * hudi_options.h
 *	  What each of Hudi's options means here, other than the plain spellings in hm_options.
 */
#ifndef HM_HUDI_OPTIONS_H
#define HM_HUDI_OPTIONS_H

#include "rule/options.h"

typedef enum HmHudiVerdict
{
	HM_HUDI_IGNORED, /* it cannot change a row */
	HM_HUDI_REFUSED, /* the rows would not be those that Hudi gives */
	HM_HUDI_SPELLS,	 /* another name for one of our options */
	HM_HUDI_IMPLIES	 /* sets one of our options, unless that is given too */
} HmHudiVerdict;

/* The answer for some names, when they have one of some values.  Both are lists of patterns. */
typedef struct HmHudiAnswer
{
	const char *const *names;
	const char *const *values; /* NULL for any value */
	HmHudiVerdict verdict;
	const char *detail; /* why it is ignored or refused */
	const char *hint;	/* what to write instead; NULL if nothing */
	HmOptionId id;		/* what it spells or implies */
	const char *text;	/* the value that it implies; NULL unsets the option */
} HmHudiAnswer;

#define HM_HUDI_STORAGE_DETAIL "Hudi's file, index and cleaner settings mean nothing here."

/*
 * The options that can change a row, and then those that cannot.  In each table the first answer
 * that fits counts, and the last has no names.
 */
extern const HmHudiAnswer hm_hudi_rules[];
extern const HmHudiAnswer hm_hudi_ignored[];

/*
 * Does a word match a pattern, ignoring case?  A final * stands for the rest of the word.  A long
 * name also matches as SQL cuts it short.
 */
extern bool hm_matches(const char *pattern, const char *word);

/* Does it match one in a list of patterns, which ends with NULL? */
extern bool hm_is_listed(const char *const *patterns, const char *word);

/* Is this one of Hudi's options whose answer depends on its value? */
extern bool hm_hudi_value_matters(const char *name);

/* The answer for a name, or NULL if it is unknown.  A NULL value gets the name's first answer. */
extern const HmHudiAnswer *hm_hudi_answer(const char *name, const char *value);

/* Offer to 'nearest' the patterns that are whole names: a list's, or those of both tables. */
extern void hm_consider_names(HmNearest *nearest, const char *const *names);
extern void hm_consider_hudi_names(HmNearest *nearest);

#endif
