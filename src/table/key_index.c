/*
 * key_index.c
 *	  Comparing an index's definition with the primary key's.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "utils/fmgroids.h"

#include "table/key_index.h"

bool
hm_index_is_on_key(const HmTable *table, Relation index)
{
	Form_pg_index form = index->rd_index;

	if (!hm_table_has_key(table) || table->rule->key_is_global || !form->indisunique ||
		!form->indimmediate || form->indnkeyatts != table->key->ncolumns ||
		index->rd_rel->relam != BTREE_AM_OID ||
		!heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL))
		return false;
	for (int i = 0; i < form->indnkeyatts; i++)
	{
		const HmKeyColumn *column = &table->key->columns[i];

		if (form->indkey.values[i] != column->attnum || index->rd_indoption[i] != 0 ||
			index->rd_opfamily[i] != column->family ||
			index->rd_indcollation[i] != column->order.ssup_collation)
			return false;
	}
	return true;
}

bool
hm_index_is_key(const HmTable *table, Relation index)
{
	const int2vector *columns = &index->rd_index->indkey;

	return hm_index_is_on_key(table, index) && columns->dim1 == table->key_index_columns->dim1 &&
		   memcmp(columns->values, table->key_index_columns->values,
				  columns->dim1 * sizeof(int16)) == 0;
}

List *
hm_dying_indexes(Relation rel)
{
	Relation catalog = table_open(IndexRelationId, AccessShareLock);
	List *dying = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationGetRelid(rel)));
	scan = systable_beginscan(catalog, IndexIndrelidIndexId, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		if (!((Form_pg_index) GETSTRUCT(tuple))->indislive)
			dying = lappend_oid(dying, ((Form_pg_index) GETSTRUCT(tuple))->indexrelid);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return dying;
}
