/*
 * replica.h
 *	  The table that messages are applied to, and which of its columns a field is for.
 *
 * A replica holds no reference to the relation, so it outlasts commands and subtransactions.  After
 * the table is altered it must be made again.
 */
#ifndef HM_STREAM_REPLICA_H
#define HM_STREAM_REPLICA_H

#include "nodes/bitmapset.h"
#include "utils/hsearch.h"
#include "utils/relcache.h"

#include "merge/key.h"
#include "merge/placeholder.h"
#include "rule/types.h"
#include "stream/change.h"
#include "stream/encoding.h"

typedef struct HmReplicaColumn
{
	HmValueType *type;			/* NULL if it is dropped or generated, and so takes no value */
	HmEncoding *encoding;		/* by the current schema; NULL if that lacks the column */
	HmPlaceholder *placeholder; /* Debezium's, where only the decoded value shows it */

	/* An array of a type that Debezium has no placeholder for: it sends NULL instead. */
	bool null_may_be_placeholder;

	/* See hm_replica_needs_value() */
	bool need_is_known;
	bool needs_value;
} HmReplicaColumn;

typedef struct HmReplica
{
	MemoryContext context;
	const HmStreamOptions *options;
	Oid relid;
	const char *name;
	HmRule *rule;
	TupleDesc desc;
	HmKey *key;
	HmReplicaColumn *columns; /* by attnum - 1 */

	/* The columns that need column versions to keep their value when a record has none */
	Bitmapset *versioned;

	HmChars placeholder;
	HmChars hstore_placeholder; /* the JSON text of an object with that as name and value */

	HmJson *schema; /* the latest that a message had, or NULL */
	MemoryContext schema_context;

	HTAB *names;
	struct HmKnownName *first_name;
} HmReplica;

/*
 * Describe a table that the caller has locked, in a new child of the current memory context. Raises
 * an error if it has no key.
 */
extern HmReplica *hm_replica_create(Oid relid, const HmStreamOptions *options);
extern void hm_replica_free(HmReplica *replica);

/* Open the table.  Raises an error if someone has changed its columns in the meantime. */
extern Relation hm_replica_open(const HmReplica *replica);

/* Is the column of a domain that refuses NULL, and without a default? */
extern bool hm_replica_needs_value(HmReplica *replica, AttrNumber attnum);

/* Set the columns' encodings from a message's schema.  It is quick if that has not changed. */
extern void hm_replica_use_schema(HmReplica *replica, HmJson *schema);

/*
 * Find the field of each column in a change's 'before' or 'after'.  The result is indexed by
 * attnum - 1, and has NULL for a column without one.  '*unmatched' is set to a list of the other
 * fields.  Raises an error if a name is ambiguous.
 */
extern HmField **hm_replica_match(HmReplica *replica, HmJson *row, List **unmatched);

#endif
