/*
 * upsert.h
 *	  What the files of upsert() share.
 *
 * upsert() reads its source in key order and writes the keys in batches of about work_mem.  It
 * writes only through SQL statements, so rights, row security, triggers, constraints and partitions
 * are PostgreSQL's own.  Those statements fetch their rows by calling back into the batch.
 */
#ifndef HM_UPSERT_H
#define HM_UPSERT_H

#include "executor/spi.h"
#include "lib/stringinfo.h"

#include "staging/source.h"

/* What becomes of a key.  These numbers appear in statements. */
typedef enum HmUpsertAction
{
	HM_UPSERT_IGNORE,
	HM_UPSERT_INSERT,
	HM_UPSERT_UPDATE,
	HM_UPSERT_REPLACE, /* deleted and sent again: an update that keeps no column */
	HM_UPSERT_DELETE,
	HM_UPSERT_REJECT /* all of its records were set aside */
} HmUpsertAction;

typedef struct HmUpsertKey
{
	HmRecordBuffer records;
	HeapTuple key;	  /* one of its records */
	HeapTuple stored; /* its row in a hudimerge table before the batch, or NULL */
	HmUpsertAction action;
} HmUpsertKey;

/* Kept while a key's records are written a few at a time: its marks, if the target stores none. */
typedef struct HmUpsertMarks
{
	bool known; /* if not, no record has been written yet */
	List *before;
	List *after; /* set by the write, to a copy in 'context' */
	MemoryContext context;
} HmUpsertMarks;

typedef struct HmUpsert
{
	Relation target;
	int ncolumns; /* the target's; the rule may have more, which only the source has */
	HmSourceSpec spec;
	HmBuffering *buffering;
	bool lacks_columns;
	bool is_distributed;

	/* The current batch. */
	HmUpsertKey *keys;
	int nkeys;
	HmUpsertMarks *marks; /* NULL unless the batch is a part of one key's records */
} HmUpsert;

/* A column that a statement can give a value. */
static inline bool
hm_upsert_is_writable(const HmUpsert *upsert, AttrNumber attnum)
{
	Form_pg_attribute column = TupleDescAttr(upsert->spec.rule->desc, attnum - 1);

	return attnum <= upsert->ncolumns && !column->attisdropped && !column->attgenerated;
}

static inline bool
hm_upsert_source_has(const HmUpsert *upsert, AttrNumber attnum)
{
	return upsert->spec.from[attnum - 1] != InvalidAttrNumber;
}

static inline bool
hm_upsert_source_lacks(const HmUpsert *upsert, AttrNumber attnum)
{
	return hm_upsert_is_writable(upsert, attnum) && !hm_upsert_source_has(upsert, attnum);
}

/*
 * upsert_heap.c and upsert_hudimerge.c: write the current batch and set each key's action.  The
 * caller is connected to SPI, and resets the current memory context afterwards.
 */
extern void hm_upsert_into_heap(HmUpsert *upsert);
extern void hm_upsert_into_hudimerge(HmUpsert *upsert);

/*
 * upsert_hudimerge.c: call these before and after a batch is written, in however many parts.  The
 * first sets each key's 'stored', and locks that row if records are to carry values from it.  The
 * second reads the rows again and makes the actions final.  Until then, HM_UPSERT_UPDATE only says
 * that a record lines up after the stored row.
 */
extern void hm_upsert_read_stored_rows(HmUpsert *upsert);
extern void hm_upsert_finish_actions(HmUpsert *upsert);

static inline void
hm_upsert_write(HmUpsert *upsert)
{
	(upsert->spec.as_sent ? hm_upsert_into_hudimerge : hm_upsert_into_heap)(upsert);
}

/* upsert_reject.c: the same, but set aside the records that cannot be written. */
extern void hm_upsert_write_or_reject(HmUpsert *upsert, HmSource *source);

/* upsert_shards.c: lock the current batch's rows in a distributed table, FOR NO KEY UPDATE. */
extern void hm_upsert_lock_on_shards(const HmUpsert *upsert);

/* upsert_statement.c */

/* What a statement's calls of upsert_value() and upsert_action() reach. */
typedef struct HmUpsertFeed
{
	HeapTuple *rows; /* numbered from 1; rows[0] is for 'decide' to set */
	int nrows;

	/* Decide about a row's key, given the target's row; both may be NULL. */
	HmUpsertAction (*decide)(struct HmUpsertFeed *feed, int row, HeapTupleHeader stored);
	HmUpsertAction decision; /* the latest */
} HmUpsertFeed;

/* " target AS t" */
extern void hm_upsert_append_target(StringInfo sql, const HmUpsert *upsert);

/* "(...) AS s", with each row's number as s.n and its key. */
extern void hm_upsert_append_keys(StringInfo sql, const HmUpsert *upsert);

/* "ON ...", the join of those two. */
extern void hm_upsert_append_join(StringInfo sql, const HmUpsert *upsert);

/* The value of a column in the row whose number the SQL expression 'row' gives. */
extern void hm_upsert_append_value(StringInfo sql, const char *row, AttrNumber attnum);

extern const char *hm_upsert_column_in_sql(const HmUpsert *upsert, AttrNumber attnum);

/*
 * Run a statement built from those parts.  In it, $1 is the number of rows.  With 'in_key_order' it
 * probes the target's key for one row after another.  Results are left in SPI_tuptable.
 */
extern void hm_upsert_run(const HmUpsert *upsert, const char *sql, HmUpsertFeed *feed,
						  bool in_key_order);

/* upsert_probe.c: SPI_execute_plan(), for a MERGE that probes its target in key order */
extern int hm_upsert_execute_in_key_order(const HmUpsert *upsert, SPIPlanPtr plan, Datum *values,
										  const char *nulls);

#endif
