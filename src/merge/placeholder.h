/*
 * placeholder.h
 *	  Debezium's stand-in for a value that it did not read.  Private to src/merge.
 */
#ifndef HM_MERGE_PLACEHOLDER_H
#define HM_MERGE_PLACEHOLDER_H

typedef struct HmPlaceholder HmPlaceholder;

/* Convert the placeholder to a column's type.  NULL if it has no form in that type. */
extern HmPlaceholder *hm_placeholder_create(const char *placeholder, Oid type);

/* 'value' is of the type that the placeholder was made for, and is not NULL.  It may be toasted. */
extern bool hm_is_placeholder(const HmPlaceholder *placeholder, Datum value);

#endif
