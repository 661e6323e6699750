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
#include "rule/rule.h"

typedef enum HmSettingOrigin
{
	HM_UNSET,
	HM_GIVEN,
	HM_IMPLIED /* by a preset or by us; kept so that its columns can be renamed */
} HmSettingOrigin;

/* Which of the values it has depends on the option's kind. */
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
 * Set or reset a list of HmGivenOptions, then bring what follows from them up to date with the
 * columns: the preset's names and the type of delete_value.  Raises an error for a bad value, but
 * leaves contradictions to hm_check_rule().
 */
extern void hm_settings_apply(HmSettings *settings, List *given, TupleDesc desc);

/* A copy with the preset's keywords and the defaults filled in. */
extern HmSettings *hm_settings_in_force(const HmSettings *settings, TupleDesc desc);

/* Can it be subtracted from the present without failing, and without giving a later time? */
extern bool hm_is_valid_age(const Interval *age);

/* NULL if they name no payload. */
extern const HmPreset *hm_settings_preset(const HmSettings *settings);

/* The text that would set an option to the value that it has. */
extern char *hm_setting_to_text(const HmSettings *settings, HmOptionId id, TupleDesc desc);

/* 'rel', which may be NULL, supplies the key unless the settings name one. */
extern HmRule *hm_rule_from_settings(const HmSettings *settings, TupleDesc desc, Relation rel);

/* Raise an error if the rule, made from these settings, contradicts itself or its columns. */
extern void hm_check_rule(const HmRule *rule, const HmSettings *settings);

/* What only a table's rule must satisfy, besides. */
extern void hm_check_table_rule(const HmRule *rule, Relation rel);

/*
 * Give the parameters that affect how values are written and read fixed values, until
 * AtEOXact_GUC() is called with the level returned.
 */
extern int hm_fix_value_styles(void);

#endif
