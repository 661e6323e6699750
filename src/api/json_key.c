/*
 * json_key.c
 *	  A table's key, from a JSON object.
 */
#include "postgres.h"

#include "api/json_key.h"
#include "api/json_row.h"
#include "api/named_table.h"
#include "table/cache.h"

TupleTableSlot *
hm_read_json_key(Relation rel, Jsonb *object, Datum *key)
{
	const HmTable *table = hm_table_get(rel);
	TupleTableSlot *slot;
	List *columns = NIL;

	hm_require_key(rel, hm_table_has_key(table));
	for (int i = 0; i < table->key->ncolumns; i++)
		columns = lappend_int(columns, table->key->columns[i].attnum);
	slot = MakeSingleTupleTableSlot(table->rule->desc, &TTSOpsVirtual);
	hm_read_json_row(rel, columns, object, "key", slot);
	for (int i = 0; i < table->key->ncolumns; i++)
		key[i] = slot->tts_values[table->key->columns[i].attnum - 1];
	return slot;
}
