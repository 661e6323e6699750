/*
 * value_type.h
 *	  Making values of a column's type from text.
 */
#ifndef HM_STREAM_VALUE_TYPE_H
#define HM_STREAM_VALUE_TYPE_H

#include "fmgr.h"

#include "stream/json.h"

/* The type of a column, or of its elements.  It lives in the context that it was made in. */
typedef struct HmValueType
{
	const char *column; /* for errors */
	Oid oid;			/* of the base type, as are the fields that follow */
	int32 typmod;
	char category;
	int16 length;
	bool by_value;
	char alignment;
	bool is_hstore;
	FmgrInfo input;
	Oid input_parameter;
	struct HmValueType *element; /* NULL unless it is an array */

	Oid declared; /* differs from 'oid' for a domain */
	void *domain_state;
} HmValueType;

extern HmValueType *hm_value_type_create(const char *column, Oid declared, int32 typmod);

/* What the base type's input function makes of a text, in UTC if that names no zone. */
extern Datum hm_value_of_text(HmValueType *type, HmChars text);

/* Raise an error if a value of the base type violates the domain. */
extern void hm_value_check_domain(HmValueType *type, Datum value, bool isnull);

/* Would a NULL?  For a domain this takes a subtransaction. */
extern bool hm_domain_refuses_null(HmValueType *type);

#endif
