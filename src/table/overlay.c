/*
 * overlay.c
 *	  Building overlays.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "table/merged.h"
#include "table/overlay.h"

typedef struct PageEntry
{
	BlockNumber block;
	char status;
	uint64 offsets[HM_PAGE_WORDS];
} PageEntry;

#define SH_PREFIX hm_pages
#define SH_ELEMENT_TYPE PageEntry
#define SH_KEY_TYPE BlockNumber
#define SH_KEY block
#define SH_HASH_KEY(table, key) murmurhash32(key)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct Builder
{
	HmOverlay *overlay;
	HmKeyReader keys;
	MemoryContext per_key;
} Builder;

HmOverlay *
hm_overlay_create(void)
{
	HmOverlay *overlay = palloc0(sizeof(HmOverlay));

	overlay->context = CurrentMemoryContext;
	overlay->rows = hm_row_store_create();
	overlay->superseded = hm_pages_create(CurrentMemoryContext, 2, NULL);
	return overlay;
}

void
hm_overlay_supersede(HmOverlay *overlay, ItemPointer root, ItemPointer version)
{
	bool found;

	/* A HOT chain stays on one page. */
	PageEntry *page = hm_pages_insert(overlay->superseded, ItemPointerGetBlockNumber(root), &found);

	if (!found)
		memset(page->offsets, 0, sizeof(page->offsets));
	hm_page_add(page->offsets, ItemPointerGetOffsetNumber(root));
	hm_page_add(page->offsets, ItemPointerGetOffsetNumber(version));
}

static void
supersede(void *overlay, ItemPointer root, ItemPointer version)
{
	hm_overlay_supersede(overlay, root, version);
}

static void
begin_build(Builder *builder, HmReader *reader, bool many)
{
	builder->overlay = hm_overlay_create();
	builder->per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	hm_key_reader_begin(&builder->keys, reader, many);
	builder->keys.on_stale_version = supersede;
	builder->keys.arg = builder->overlay;
}

static void
add_group(Builder *builder, const HmGroup *group)
{
	HmOverlay *overlay = builder->overlay;
	HmKeyReader *keys = &builder->keys;
	MemoryContext caller = MemoryContextSwitchTo(builder->per_key);
	HmKeyState state;

	overlay->records_read += group->nrecords;
	hm_key_reader_merge(keys, group, false, &state);
	if (!hm_base_row_stands(keys, &state))
	{
		if (keys->base != NULL)
			supersede(overlay, &keys->base_root, &keys->base->t_self);
		if (state.row != NULL)
			hm_add_merged_row(overlay->rows, state.row, group);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(builder->per_key);
}

static HmOverlay *
end_build(Builder *builder)
{
	hm_key_reader_end(&builder->keys);
	MemoryContextDelete(builder->per_key);
	return builder->overlay;
}

HmOverlay *
hm_overlay_of_range(HmReader *reader, HmKeyLocator locate, void *arg)
{
	HmCursor *cursor =
		hm_cursor_begin(reader, &(HmCursorOptions){.locate = locate, .locate_arg = arg});
	Builder builder;
	HmGroup *group;

	begin_build(&builder, reader, true);
	while ((group = hm_cursor_next(cursor)) != NULL)
		if (hm_group_matters(group))
			add_group(&builder, group);
	hm_cursor_end(cursor);
	return end_build(&builder);
}

HmOverlay *
hm_overlay_of_keys(HmReader *reader, const Datum *keys, int64 nkeys)
{
	Builder builder = {0};

	for (int64 i = 0; i < nkeys; i++)
	{
		HmGroup group;

		CHECK_FOR_INTERRUPTS();
		hm_reader_lookup(reader, &keys[i * reader->table->key->ncolumns], &group);
		if (!hm_group_matters(&group))
			continue;
		if (builder.overlay == NULL)
			begin_build(&builder, reader, false);
		add_group(&builder, &group);
	}
	return builder.overlay != NULL ? end_build(&builder) : NULL;
}

HmOverlay *
hm_overlay_of_table(HmReader *reader)
{
	HmView *view = reader->view;

	if (view->overlay == NULL)
	{
		MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "hudimerge overlay",
													  ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(context);
		HmOverlay *overlay;

		view->overlay_tids = hm_catalog_hold_tids();
		overlay = hm_overlay_of_range(reader, NULL, NULL);

		MemoryContextSwitchTo(caller);
		MemoryContextSetParent(context, view->context);
		view->overlay = overlay;
		view->overlay_context = context;
		view->overlay_spilled = hm_row_store_spilled(overlay->rows);
	}
	return view->overlay;
}

const uint64 *
hm_overlay_page(HmOverlay *overlay, BlockNumber block)
{
	PageEntry *page = hm_pages_lookup(overlay->superseded, block);

	return page != NULL ? page->offsets : NULL;
}

void
hm_store_row(TupleTableSlot *slot, HeapTuple row, Oid relid)
{
	row->t_tableOid = relid;
	ExecForceStoreHeapTuple(row, slot, false);
	slot->tts_tid = row->t_self;
	slot->tts_tableOid = relid;
}
