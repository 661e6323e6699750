/*
 * encoding.h
 *	  How Debezium has encoded a column's values.
 */
#ifndef HM_STREAM_ENCODING_H
#define HM_STREAM_ENCODING_H

#include "stream/options.h"
#include "stream/value_type.h"

typedef enum HmEncodingKind
{
	HM_ENCODING_PLAIN,			  /* a number or a boolean, or a text that the type can read */
	HM_ENCODING_STRING,			  /* the same, but for a bytea it is base64 or hex */
	HM_ENCODING_BYTES,			  /* base64 */
	HM_ENCODING_DECIMAL,		  /* base64 of the unscaled number */
	HM_ENCODING_VARIABLE_DECIMAL, /* an object with that and the scale */
	HM_ENCODING_BITS,			  /* base64, least significant byte first */
	HM_ENCODING_DATE,			  /* days since 1970 */
	HM_ENCODING_TIMESTAMP,		  /* units since 1970 */
	HM_ENCODING_TIME,			  /* units since midnight, or of an interval */
	HM_ENCODING_ISO_TIME,		  /* a date, time or timestamp as Java prints it */
	HM_ENCODING_STRUCTURED_TIME,  /* an object with the year, month and so on */
	HM_ENCODING_GEOMETRY,		  /* an object with well-known binary, and a point's x and y */
	HM_ENCODING_SET,			  /* MySQL's: labels between commas */
	HM_ENCODING_ARRAY
} HmEncodingKind;

#define HM_MILLISECONDS 1000
#define HM_MICROSECONDS 1000000
#define HM_NANOSECONDS 1000000000

typedef struct HmEncoding
{
	HmEncodingKind kind;
	Oid natural_type; /* for a column that is to be added */
	int per_second;	  /* the unit of a count */
	int scale;		  /* of a decimal */
	struct HmEncoding *element;
} HmEncoding;

/* The first of the schemas of a row's fields, in the schema of a whole message; or NULL. */
extern HmJson *hm_field_schemas(HmJson *schema);

/* The encoding that a field's schema names, in the current memory context. */
extern HmEncoding *hm_encoding_of_schema(HmJson *field_schema);

/*
 * The encoding of a value that has no schema, going by its form, its column's type and the options.
 * Raises an error if those leave its scale or unit open.
 */
extern HmEncoding hm_encoding_of_value(const HmStreamOptions *options, const HmValueType *type,
									   HmJson *value);

#endif
