/*
 * settings.h
 *	  Options bound to the columns of a row type: the step between what was written and a rule.
 *
 * Settings remember which options the user gave and which were implied, and hold no defaults, so
 * that any option can be reset.  They are what a table's rule constraint stores.
 */
#ifndef HM_SETTINGS_H
#define HM_SETTINGS_H

#include "rule/columns.h"
#include "rule/types.h"

typedef enum HmSettingOrigin
{
	HM_UNSET,
	HM_GIVEN,
	HM_IMPLIED /* by a preset or by us; kept so that its columns can be renamed */
} HmSettingOrigin;

/* One option's value.  The option's kind decides which of the fields holds it. */
typedef struct HmSetting
{
	HmSettingOrigin origin;
	int64 number;  /* a keyword's value, a preset's position, or an integer */
	List *columns; /* of HmListedColumn */
	Oid type;	   /* of 'value'; never a domain */
	Datum value;
} HmSetting;

typedef struct HmSettings
{
	HmSetting of[HM_NUM_OPTIONS];
} HmSettings;

/*
 * Set or reset each of a list of HmGivenOptions, in place.  Then update what depends on them: the
 * columns that the preset implies, and delete_value, which takes its column's current type.  Values
 * are allocated in the current memory context.  Raises an error for a bad value, but leaves
 * contradictions to hm_check_rule().
 */
extern void hm_settings_apply(HmSettings *settings, List *given, TupleDesc desc);

/* A shallow copy with the preset's keywords and the defaults filled in. */
extern HmSettings *hm_settings_in_force(const HmSettings *settings, TupleDesc desc);

/*
 * Is the interval at most 1000 years, with no negative part? Subtracting such a one from the
 * present neither fails nor gives a later time.
 */
extern bool hm_is_valid_age(const Interval *age);

/* The preset that the option "payload" names, or NULL if that is unset. */
extern const HmPreset *hm_settings_preset(const HmSettings *settings);

/* The text that would set an option to the value that it has. */
extern char *hm_setting_to_text(const HmSettings *settings, HmOptionId id, TupleDesc desc);

/*
 * Give the parameters that affect how values are written and read fixed values, until
 * AtEOXact_GUC() is called with the level returned.
 */
extern int hm_fix_value_styles(void);

#endif
