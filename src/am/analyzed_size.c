/*
 * analyzed_size.c
 *	  Keeping a table's analyzed size in pg_statistic.
 *
 * It is the row for a column number that no table has, which pg_stats does not show.  There it
 * commits with the other statistics, is in the system cache, and goes when the table is dropped.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "am/analyzed_size.h"

#define STATISTIC_COLUMN PG_INT16_MIN
#define STATISTIC_VALUES ((int) (sizeof(HmAnalyzedSize) / sizeof(double)))

/* From the range that pg_statistic.h leaves for private use.  Change it if the struct changes. */
#define STATISTIC_KIND 18509

static HeapTuple
search_row(Relation rel)
{
	return SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(RelationGetRelid(rel)),
						   Int16GetDatum(STATISTIC_COLUMN), BoolGetDatum(false));
}

bool
hm_analyzed_size_read(Relation rel, HmAnalyzedSize *analyzed)
{
	HeapTuple tuple = search_row(rel);
	double values[STATISTIC_VALUES] = {0};
	bool found = false;
	AttStatsSlot slot;

	if (HeapTupleIsValid(tuple))
	{
		found = get_attstatsslot(&slot, tuple, STATISTIC_KIND, InvalidOid, ATTSTATSSLOT_VALUES) &&
				slot.valuetype == FLOAT8OID && slot.nvalues == STATISTIC_VALUES;
		for (int i = 0; found && i < STATISTIC_VALUES; i++)
			values[i] = DatumGetFloat8(slot.values[i]);
		free_attstatsslot(&slot);
		ReleaseSysCache(tuple);
	}
	memcpy(analyzed, values, sizeof(HmAnalyzedSize));
	return found;
}

static HeapTuple
form_row(Relation rel, const HmAnalyzedSize *analyzed, TupleDesc desc)
{
	Datum values[Natts_pg_statistic] = {0};
	bool nulls[Natts_pg_statistic] = {0};
	double numbers[STATISTIC_VALUES];
	Datum elements[STATISTIC_VALUES];

	memcpy(numbers, analyzed, sizeof(HmAnalyzedSize));
	for (int i = 0; i < STATISTIC_VALUES; i++)
		elements[i] = Float8GetDatum(numbers[i]);

	for (int i = 0; i < STATISTIC_NUM_SLOTS; i++)
	{
		nulls[Anum_pg_statistic_stanumbers1 - 1 + i] = true;
		nulls[Anum_pg_statistic_stavalues1 - 1 + i] = i > 0;
	}
	values[Anum_pg_statistic_starelid - 1] = ObjectIdGetDatum(RelationGetRelid(rel));
	values[Anum_pg_statistic_staattnum - 1] = Int16GetDatum(STATISTIC_COLUMN);
	values[Anum_pg_statistic_stakind1 - 1] = Int16GetDatum(STATISTIC_KIND);
	values[Anum_pg_statistic_stavalues1 - 1] = PointerGetDatum(construct_array(
		elements, STATISTIC_VALUES, FLOAT8OID, sizeof(float8), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
	return heap_form_tuple(desc, values, nulls);
}

void
hm_analyzed_size_write(Relation rel, const HmAnalyzedSize *analyzed)
{
	Relation catalog = table_open(StatisticRelationId, RowExclusiveLock);
	HeapTuple old = search_row(rel);

	if (HeapTupleIsValid(old))
	{
		CatalogTupleDelete(catalog, &old->t_self);
		ReleaseSysCache(old);
	}
	if (analyzed != NULL)
		CatalogTupleInsert(catalog, form_row(rel, analyzed, RelationGetDescr(catalog)));
	table_close(catalog, RowExclusiveLock);
}

bool
hm_analyzed_size_is_current(Relation rel, const HmAnalyzedSize *analyzed)
{
	return analyzed->file == rel->rd_rel->relfilenode &&
		   (float4) analyzed->rows == rel->rd_rel->reltuples;
}
