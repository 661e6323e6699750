/*
 * overlay.c
 *	  Building overlays.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "read/merged.h"
#include "read/overlay.h"
#include "util/budget.h"
#include "util/tuning.h"

/*
 * Keys for each step of a growing overlay; the number doubles from step to step, up to a scan's
 * window.  Each step opens the primary key anew, because no buffer pin may be held between steps.
 */
#define FIRST_STEP 4

/* A cursor this small takes little more than the rest of a scan does. */
#define SMALL_CURSOR_BYTES ((Size) 128 * 1024)

struct HmGrowth
{
	HmOverlay *overlay;
	HmReader *reader;
	bool descending;
	int step;
	int64 nkeys;

	MemoryContext context; /* of the cursor and its share; NULL once that has ended */
	HmCursor *cursor;
	HmGroup *next; /* the first key that the overlay lacks, or NULL */
};

/* The state for adding keys to an overlay, between begin_build() and end_build() */
typedef struct Builder
{
	HmOverlay *overlay;
	HmKeyReader keys;
	MemoryContext context;
	MemoryContext per_key;
	HmRowFilter filter;
	void *filter_arg;
} Builder;

HmOverlay *
hm_overlay_create(void)
{
	HmOverlay *overlay = palloc0(sizeof(HmOverlay));

	overlay->context = CurrentMemoryContext;
	overlay->rows = hm_row_store_create();
	overlay->superseded = hm_tid_set_create();
	return overlay;
}

void
hm_overlay_supersede(HmOverlay *overlay, ItemPointer root, ItemPointer version)
{
	hm_tid_set_add(overlay->superseded, root);
	hm_tid_set_add(overlay->superseded, version);
}

/* hm_overlay_supersede() in the form of an on_stale_version callback. */
static void
supersede(void *overlay, ItemPointer root, ItemPointer version)
{
	hm_overlay_supersede(overlay, root, version);
}

/* Open the primary key for probing.  'many' is as for hm_key_reader_begin(). */
static void
begin_build(Builder *builder, HmOverlay *overlay, HmReader *reader, bool many)
{
	MemoryContext caller;

	builder->overlay = overlay;
	builder->filter = NULL;
	builder->context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge probe", ALLOCSET_DEFAULT_SIZES);
	builder->per_key =
		AllocSetContextCreate(builder->context, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(builder->context);
	hm_key_reader_begin(&builder->keys, reader, many);
	MemoryContextSwitchTo(caller);
	builder->keys.on_stale_version = supersede;
	builder->keys.arg = overlay;
}

/*
 * Merge one key.  Unless its base row wins, hide that row and add the merged one, if there is one.
 * Doing both here is what keeps a scan from returning a key twice or not at all.
 */
static void
add_group(Builder *builder, const HmGroup *group)
{
	HmOverlay *overlay = builder->overlay;
	HmKeyReader *keys = &builder->keys;
	MemoryContext caller = MemoryContextSwitchTo(builder->per_key);
	HmKeyState state;

	hm_key_reader_merge(keys, group, false, &state);
	if (!hm_base_row_stands(keys, &state))
	{
		ItemPointerData tid;

		if (state.row != NULL)
			tid = hm_entry_of_row(group, state.row)->tuple.t_self;
		overlay->has_stale |= keys->met_stale_version;
		if (keys->base != NULL)
			supersede(overlay, &keys->base_root, &keys->base->t_self);
		if (state.row != NULL && overlay->rows != NULL &&
			(builder->filter == NULL ||
			 builder->filter(state.row, &tid, keys->base != NULL ? &keys->base->t_self : NULL,
							 builder->filter_arg)))
			hm_add_merged_row(overlay->rows, state.row, group);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(builder->per_key);
}

static HmOverlay *
end_build(Builder *builder)
{
	hm_key_reader_end(&builder->keys);
	MemoryContextDelete(builder->context);
	return builder->overlay;
}

static void
finish_growth(HmGrowth *growth)
{
	while (growth->next != NULL)
		hm_growth_step(growth);
}

/* Read one key ahead, so that hm_growth_covers() can tell how far the overlay is complete. */
static void
read_next_key(HmGrowth *growth)
{
	growth->next = hm_cursor_next(growth->cursor);
	if (growth->next == NULL)
		hm_growth_end(growth);
}

HmGrowth *
hm_growth_begin(HmOverlay *overlay, HmReader *reader, HmKeyLocator locate, void *arg,
				bool descending)
{
	HmGrowth *growth = MemoryContextAlloc(overlay->context, sizeof(HmGrowth));
	bool crowded = hm_shares_total() > (Size) work_mem * 1024;
	MemoryContext caller;
	HmShare *share;
	Size size;

	*growth = (HmGrowth){overlay, reader, descending, FIRST_STEP};
	growth->context =
		AllocSetContextCreate(overlay->context, "hudimerge growth", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(growth->context);
	growth->cursor = hm_cursor_begin(
		reader, &(HmCursorOptions){.locate = locate,
								   .locate_arg = arg,
								   .descending = descending,
								   .bottom = overlay->rows != NULL ? HM_BOTTOM_ALL : HM_BOTTOM_NONE,
								   .may_overflow = true,
								   .runs_kb = work_mem / 2,
								   .sort_kb = work_mem / 2});
	size = hm_cursor_size(growth->cursor);
	share = palloc(sizeof(HmShare));
	hm_share_begin(share);
	hm_share_add(share, size);
	MemoryContextSwitchTo(caller);
	read_next_key(growth);

	/*
	 * A cursor's memory cannot spill to disk, and merged rows can.  So if other scans have used up
	 * the memory budget, merge the whole range now and free the cursor.  With bottom runs that
	 * could be the whole table.
	 */
	if (crowded && size > SMALL_CURSOR_BYTES && reader->manifest->nbottom == 0)
		finish_growth(growth);
	return growth;
}

bool
hm_growth_covers(const HmGrowth *growth, const Datum *key)
{
	int order;

	if (growth->next == NULL || key == NULL)
		return growth->next == NULL;
	order = hm_key_compare(growth->reader->table->key, key, growth->next->key);
	return growth->descending ? order > 0 : order < 0;
}

void
hm_growth_step(HmGrowth *growth)
{
	Builder builder;

	Assert(growth->next != NULL);

	begin_build(&builder, growth->overlay, growth->reader, true);
	for (int i = 0; i < growth->step && growth->next != NULL; i++)
	{
		if (hm_group_matters(growth->next))
			add_group(&builder, growth->next);
		growth->nkeys++;
		read_next_key(growth);
	}
	end_build(&builder);
	growth->step = Min(growth->step * 2, hm_scan_window_keys);
}

int64
hm_growth_keys(const HmGrowth *growth)
{
	return growth->nkeys;
}

int64
hm_overlay_forget(HmOverlay *overlay)
{
	int64 count = hm_row_store_count(overlay->rows);
	MemoryContext caller;

	if (overlay->contents != NULL)
		MemoryContextDelete(overlay->contents);
	overlay->contents =
		AllocSetContextCreate(overlay->context, "hudimerge window", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(overlay->contents);
	overlay->rows = hm_row_store_create();
	overlay->superseded = hm_tid_set_create();
	MemoryContextSwitchTo(caller);
	return count;
}

void
hm_growth_end(HmGrowth *growth)
{
	if (growth->context == NULL)
		return;
	hm_cursor_end(growth->cursor);
	MemoryContextDelete(growth->context);
	growth->context = NULL;
	growth->next = NULL;
}

HmOverlay *
hm_overlay_of_keys(HmReader *reader, const Datum *keys, int64 nkeys)
{
	MemoryContext lookup =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge lookup", ALLOCSET_DEFAULT_SIZES);
	Builder builder = {0};

	for (int64 i = 0; i < nkeys; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(lookup);
		HmGroup group;

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(lookup);
		hm_reader_lookup_to_merge(reader, &keys[i * reader->table->key->ncolumns], &group);
		MemoryContextSwitchTo(caller);
		if (!hm_group_matters(&group))
			continue;
		if (builder.overlay == NULL)
			begin_build(&builder, hm_overlay_create(), reader, false);
		add_group(&builder, &group);
	}
	MemoryContextDelete(lookup);
	return builder.overlay != NULL ? end_build(&builder) : NULL;
}

int64
hm_overlay_add_key(HmOverlay *overlay, HmReader *reader, const Datum *key, HmRowFilter filter,
				   void *arg)
{
	Builder builder;
	HmGroup group;

	hm_reader_lookup_to_merge(reader, key, &group);
	if (!hm_group_matters(&group))
		return group.nentries;
	begin_build(&builder, overlay, reader, false);
	builder.filter = filter;
	builder.filter_arg = arg;
	add_group(&builder, &group);
	end_build(&builder);
	return group.nentries + group.ndropped;
}

/* Add the rows that 'wants' picks from a stretch.  Only their keys are decoded beforehand. */
static void
add_some_of_stretch(Builder *builder, HmStretch stretch, bool (*wants)(const Datum *key, void *arg),
					void *arg)
{
	for (; stretch.row < stretch.end; stretch.row++)
	{
		HmEntry state;
		HmGroup group;

		hm_columns_key(stretch.block, stretch.row, group.key);
		if (!wants(group.key, arg))
			continue;
		hm_columns_entry(stretch.block, stretch.row, NULL, &state);
		hm_group_of_state(&group, &state);
		add_group(builder, &group);
		pfree(state.tuple.t_data);
	}
}

HmOverlay *
hm_overlay_of_some(HmReader *reader, HmBottomUse bottom, bool (*wants)(const Datum *key, void *arg),
				   void *arg)
{
	HmOverlay *overlay = hm_overlay_create();
	HmReader counting = *reader;
	HmCursor *cursor;
	HmGroup *group;
	Builder builder;

	hm_reader_count(&counting, &overlay->counts, CurrentMemoryContext);
	cursor = hm_cursor_begin(&counting, &(HmCursorOptions){.bottom = bottom, .may_overflow = true});
	begin_build(&builder, overlay, &counting, true);
	do
	{
		HmStretch stretch;

		while (hm_cursor_take_stretch(cursor, NULL, &stretch))
			add_some_of_stretch(&builder, stretch, wants, arg);
		group = hm_cursor_next(cursor);
		if (group != NULL && wants(group->key, arg) && hm_group_matters(group))
			add_group(&builder, group);
	} while (group != NULL);
	hm_cursor_end(cursor);
	return end_build(&builder);
}

HmOverlay *
hm_overlay_of_superseded(HmReader *reader)
{
	HmOverlay *overlay = palloc(sizeof(HmOverlay));
	HmReader uncounted = *reader;

	*overlay = (HmOverlay){.context = CurrentMemoryContext, .superseded = hm_tid_set_create()};
	uncounted.counts = NULL;
	hm_manifests_make_room();
	finish_growth(hm_growth_begin(overlay, &uncounted, NULL, NULL, false));
	return overlay;
}

/*
 * The overlay is built under the caller's memory context and handed to the manifest only when it is
 * complete, so that an error leaves no partial overlay in the cache.
 */
HmOverlay *
hm_overlay_of_table(HmReader *reader)
{
	HmManifest *manifest = reader->manifest;

	if (manifest->overlay == NULL)
	{
		MemoryContext context =
			AllocSetContextCreate(CurrentMemoryContext, "hudimerge overlay", ALLOCSET_SMALL_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(context);
		HmReader counting_reader = *reader;
		HmReadCounts counts = {0};
		HmOverlay *overlay;

		hm_manifests_make_room();
		manifest->overlay_tids = hm_side_hold_tids();
		hm_reader_count(&counting_reader, &counts, context);
		overlay = hm_overlay_create();
		finish_growth(hm_growth_begin(overlay, &counting_reader, NULL, NULL, false));
		overlay->counts = counts;

		MemoryContextSwitchTo(caller);
		MemoryContextSetParent(context, manifest->context);
		manifest->overlay = overlay;
		manifest->overlay_context = context;
		manifest->overlay_spilled =
			hm_row_store_spilled(overlay->rows) || hm_tid_set_spilled(overlay->superseded);
	}
	return manifest->overlay;
}

void
hm_store_row(TupleTableSlot *slot, HeapTuple row, Oid relid)
{
	row->t_tableOid = relid;
	ExecForceStoreHeapTuple(row, slot, false);
	slot->tts_tid = row->t_self;
	slot->tts_tableOid = relid;
}

void
hm_store_merged_row(TupleTableSlot *slot, HeapTuple row, const HmGroup *group, Oid relid)
{
	const HmEntry *entry = hm_entry_of_row(group, row);
	HeapTupleData named = *row;

	named.t_self = entry->tuple.t_self;
	hm_store_row(slot, &named, relid);
	if (TTS_IS_BUFFERTUPLE(slot) || TTS_IS_HEAPTUPLE(slot))
		hm_name_merged_row(((HeapTupleTableSlot *) slot)->tuple, entry);
}
