/*
 * references.c
 *	  Settling the keys that this transaction has records for.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "utils/memutils.h"

#include "read/cursor.h"
#include "table/cache.h"
#include "table/xact.h"
#include "write/references.h"
#include "write/settle.h"

static void
settle_own_keys(HmReader *reader, const HmTableXact *table_xact)
{
	MemoryContext per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	HmCursor *cursor =
		hm_cursor_begin(reader, &(HmCursorOptions){.own_only = true,
												   .own_loose = table_xact->loose,
												   .nown_loose = table_xact->nloose});
	HmGroup *group;

	while ((group = hm_cursor_next(cursor)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);

		hm_settle_key(reader->rel, group->key, GetCurrentCommandId(true));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
	}
	hm_cursor_end(cursor);
	MemoryContextDelete(per_key);
}

void
hm_settle_own_references(Oid relid)
{
	HmTableXact *table_xact = hm_table_xact_if_any(relid);
	HmReader reader;
	Relation rel;

	if (table_xact == NULL || table_xact->nrecords == 0 ||
		table_xact->references_settled_in != InvalidSubTransactionId)
		return;
	rel = relation_open(relid, NoLock);
	if (hm_is_table(rel) && hm_table_get(rel)->references_can_lose &&
		hm_reader_open_latest(&reader, rel))
	{
		table_xact->references_settled_in = GetCurrentSubTransactionId();
		settle_own_keys(&reader, table_xact);
		hm_reader_close_latest(&reader);
	}
	relation_close(rel, NoLock);
}
