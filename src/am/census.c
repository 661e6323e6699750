/*
 * census.c
 *	  Keeping a table's census in pg_statistic.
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

#include "am/census.h"

#define CENSUS_COLUMN PG_INT16_MIN
#define CENSUS_VALUES ((int) (sizeof(HmCensus) / sizeof(double)))

/* From the range that pg_statistic.h leaves for private use.  Change it if the struct changes. */
#define CENSUS_KIND 18509

static HeapTuple
search_census(Relation rel)
{
	return SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(RelationGetRelid(rel)),
						   Int16GetDatum(CENSUS_COLUMN), BoolGetDatum(false));
}

bool
hm_census_read(Relation rel, HmCensus *census)
{
	HeapTuple tuple = search_census(rel);
	double values[CENSUS_VALUES] = {0};
	bool found = false;
	AttStatsSlot slot;

	if (HeapTupleIsValid(tuple))
	{
		found = get_attstatsslot(&slot, tuple, CENSUS_KIND, InvalidOid, ATTSTATSSLOT_VALUES) &&
				slot.valuetype == FLOAT8OID && slot.nvalues == CENSUS_VALUES;
		for (int i = 0; found && i < CENSUS_VALUES; i++)
			values[i] = DatumGetFloat8(slot.values[i]);
		free_attstatsslot(&slot);
		ReleaseSysCache(tuple);
	}
	memcpy(census, values, sizeof(HmCensus));
	return found;
}

static HeapTuple
form_census(Relation rel, const HmCensus *census, TupleDesc desc)
{
	Datum values[Natts_pg_statistic] = {0};
	bool nulls[Natts_pg_statistic] = {0};
	double numbers[CENSUS_VALUES];
	Datum elements[CENSUS_VALUES];

	memcpy(numbers, census, sizeof(HmCensus));
	for (int i = 0; i < CENSUS_VALUES; i++)
		elements[i] = Float8GetDatum(numbers[i]);

	for (int i = 0; i < STATISTIC_NUM_SLOTS; i++)
	{
		nulls[Anum_pg_statistic_stanumbers1 - 1 + i] = true;
		nulls[Anum_pg_statistic_stavalues1 - 1 + i] = i > 0;
	}
	values[Anum_pg_statistic_starelid - 1] = ObjectIdGetDatum(RelationGetRelid(rel));
	values[Anum_pg_statistic_staattnum - 1] = Int16GetDatum(CENSUS_COLUMN);
	values[Anum_pg_statistic_stakind1 - 1] = Int16GetDatum(CENSUS_KIND);
	values[Anum_pg_statistic_stavalues1 - 1] = PointerGetDatum(construct_array(
		elements, CENSUS_VALUES, FLOAT8OID, sizeof(float8), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
	return heap_form_tuple(desc, values, nulls);
}

void
hm_census_write(Relation rel, const HmCensus *census)
{
	Relation catalog = table_open(StatisticRelationId, RowExclusiveLock);
	HeapTuple old = search_census(rel);

	if (HeapTupleIsValid(old))
	{
		CatalogTupleDelete(catalog, &old->t_self);
		ReleaseSysCache(old);
	}
	if (census != NULL)
		CatalogTupleInsert(catalog, form_census(rel, census, RelationGetDescr(catalog)));
	table_close(catalog, RowExclusiveLock);
}

bool
hm_census_is_current(Relation rel, const HmCensus *census)
{
	return census->file == rel->rd_rel->relfilenode &&
		   (float4) census->rows == rel->rd_rel->reltuples;
}
