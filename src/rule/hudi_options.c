/*
 * hudi_options.c
 *	  Finding the answer for one of Hudi's options.
 */
#include "postgres.h"

#include "rule/hudi_options.h"

bool
hm_matches(const char *pattern, const char *word)
{
	size_t length = strlen(pattern);

	if (length > 0 && pattern[length - 1] == '*')
		return pg_strncasecmp(pattern, word, length - 1) == 0;
	if (strnlen(word, NAMEDATALEN) == NAMEDATALEN - 1)
		return pg_strncasecmp(pattern, word, NAMEDATALEN - 1) == 0;
	return pg_strcasecmp(pattern, word) == 0;
}

bool
hm_is_listed(const char *const *patterns, const char *word)
{
	for (; *patterns != NULL; patterns++)
		if (hm_matches(*patterns, word))
			return true;
	return false;
}

/* Is each item of a value listed?  Commas or spaces part the items, and an empty value is one. */
static bool
all_are_listed(const char *const *patterns, const char *value)
{
	static const char separators[] = ", \t\r\n";

	value += strspn(value, separators);
	do
	{
		size_t length = strcspn(value, separators);
		char *item = pnstrdup(value, length);
		bool found = hm_is_listed(patterns, item);

		pfree(item);
		if (!found)
			return false;
		value += length + strspn(value + length, separators);
	} while (*value != '\0');
	return true;
}

/* The first of a table's answers that fits a name and value, or NULL.  A NULL value fits all. */
static const HmHudiAnswer *
find_answer(const HmHudiAnswer *answers, const char *name, const char *value)
{
	for (; answers->names != NULL; answers++)
		if (hm_is_listed(answers->names, name) &&
			(value == NULL || answers->values == NULL || all_are_listed(answers->values, value)))
			return answers;
	return NULL;
}

bool
hm_hudi_value_matters(const char *name)
{
	return find_answer(hm_hudi_rules, name, NULL) != NULL;
}

const HmHudiAnswer *
hm_hudi_answer(const char *name, const char *value)
{
	const HmHudiAnswer *answer = find_answer(hm_hudi_rules, name, value);

	return answer != NULL ? answer : find_answer(hm_hudi_ignored, name, NULL);
}

void
hm_consider_names(HmNearest *nearest, const char *const *names)
{
	for (; *names != NULL; names++)
		if (strchr(*names, '*') == NULL)
			hm_nearest_consider(nearest, *names);
}

void
hm_consider_hudi_names(HmNearest *nearest)
{
	for (const HmHudiAnswer *answer = hm_hudi_rules; answer->names != NULL; answer++)
		hm_consider_names(nearest, answer->names);
	for (const HmHudiAnswer *answer = hm_hudi_ignored; answer->names != NULL; answer++)
		hm_consider_names(nearest, answer->names);
}
