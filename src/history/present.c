/*
 * present.c
 *	  Looking one key up, in a table with a delta or without.
 */
#include "postgres.h"

#include "history/present.h"
#include "read/merged.h"
#include "storage/marks.h"
#include "table/cache.h"

static HmReplay
state_in_base(Relation rel, const Datum *key, Snapshot snapshot)
{
	const HmTable *table = hm_table_get(rel);
	HmReplay state = {0};
	HmProbe probe;

	hm_probe_begin(&probe, rel, table, snapshot);
	state.row = heap_copytuple(hm_probe_first(&probe, key));
	hm_probe_end(&probe);
	if (hm_table_may_have_marks(table))
		state.marks = hm_marks_get(table->store, key, snapshot);
	return state;
}

HmReplay
hm_present_state(Relation rel, const Datum *key, Snapshot snapshot)
{
	HmReader reader;
	HmKeyReader keys;
	HmKeyState merged;
	HmGroup group;
	HmReplay state;

	Assert(hm_table_has_key(hm_table_get(rel)));
	if (!hm_reader_open(&reader, rel, snapshot))
		return state_in_base(rel, key, snapshot);
	hm_reader_lookup_to_merge(&reader, key, &group);
	hm_key_reader_begin(&keys, &reader, false);
	hm_key_reader_merge(&keys, &group, true, &merged);
	state = (HmReplay){heap_copytuple(merged.row), hm_copy_marks(merged.marks)};
	hm_key_reader_end(&keys);
	hm_reader_close(&reader);
	return state;
}
