/*
 * view.c
 *	  The cache of views.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "table/view.h"
#include "util/allowance.h"

/* A statement that locks rows works with two snapshots: its own and the latest. */
#define IDLE_VIEWS_PER_TABLE 2

typedef struct CachedView
{
	HmView view;
	HmTable *table;
	int users;
	bool stale;

	SnapshotData snapshot; /* only ever compared */
	TransactionId own_xid;
	uint64 transaction; /* that loaded it */

	dlist_node in_use; /* in 'used', if 'listed' */
	bool listed;
	MemoryContextCallback on_free;
} CachedView;

/* A scan that fails is never ended, but its memory is freed. */
struct HmViewPin
{
	CachedView *cached; /* NULL once released */
	dlist_node node;
	MemoryContextCallback on_free;
};

static dlist_head pins = DLIST_STATIC_INIT(pins);

/* The views that this transaction acquired, the latest first, and one from before it. */
static dlist_head used = DLIST_STATIC_INIT(used);

static uint64 transaction = 0;

static bool
same_xids(const TransactionId *a, const TransactionId *b, uint32 count)
{
	return count == 0 || memcmp(a, b, count * sizeof(TransactionId)) == 0;
}

static bool
is_view_of(const CachedView *cached, Snapshot snapshot)
{
	const SnapshotData *own = &cached->snapshot;

	return !cached->stale && own->xmin == snapshot->xmin && own->xmax == snapshot->xmax &&
		   own->xcnt == snapshot->xcnt && own->subxcnt == snapshot->subxcnt &&
		   own->suboverflowed == snapshot->suboverflowed &&
		   own->takenDuringRecovery == snapshot->takenDuringRecovery &&
		   cached->own_xid == GetTopTransactionIdIfAny() &&
		   (own->curcid == snapshot->curcid || !TransactionIdIsValid(cached->own_xid)) &&
		   same_xids(own->xip, snapshot->xip, own->xcnt) &&
		   same_xids(own->subxip, snapshot->subxip, own->subxcnt);
}

static TransactionId *
copy_xids(const TransactionId *xids, uint32 count)
{
	Size size = count * sizeof(TransactionId);

	return count > 0 ? memcpy(palloc(size), xids, size) : NULL;
}

/* Runs before the table's own memory goes, if that is the cause. */
static void
on_free(void *arg)
{
	CachedView *cached = arg;

	if (cached->listed)
		dlist_delete(&cached->in_use);
	cached->table->views = list_delete_ptr(cached->table->views, cached);
	for (int i = 0; i < cached->view.nruns; i++)
		if (--cached->view.runs[i]->users == 0)
			hm_run_free(cached->view.runs[i]);
}

static void
list_as_used(CachedView *cached)
{
	if (cached->listed)
		dlist_delete(&cached->in_use);
	dlist_push_head(&used, &cached->in_use);
	cached->listed = true;
}

/* 'position' moves forward over the other view's runs, which are in the same order. */
static HmRun *
find_run(const HmView *other, int *position, int64 id)
{
	while (*position < other->nruns && other->runs[*position]->id < id)
		(*position)++;
	if (*position == other->nruns || other->runs[*position]->id != id)
		return NULL;
	return other->runs[*position];
}

static void
read_progress(HmView *view, HmDeltaScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(view->context);
	HeapTuple key = hm_delta_read_progress(scan).key;

	if (key != NULL)
	{
		view->folded_through = palloc(scan->store->key->ncolumns * sizeof(Datum));
		hm_key_extract(scan->store->key, key, view->folded_through);
	}
	MemoryContextSwitchTo(caller);
	view->folded_before = hm_delta_instant(scan);
}

static void
drop_filter(void *run)
{
	hm_run_drop_filter(run);
}

static Size
filter_bytes(const HmRun *run)
{
	return hm_filter_size(run->nentries) * sizeof(uint64);
}

/* 'known' is the run as an earlier view has it, or NULL. */
static HmRun *
reuse_or_read_run(HmRun *known, const HmDeltaScan *scan)
{
	HmRun *run;

	if (known != NULL && known->kept_filter->bytes > 0)
	{
		hm_kept_use(known->kept_filter);
		return known;
	}
	if (known != NULL && !hm_kept_make_room(filter_bytes(known)))
		return known;

	run = hm_run_read_header(scan, CurrentMemoryContext);
	run->kept_filter = hm_kept_create(run->context, drop_filter, run);
	if (hm_kept_make_room(filter_bytes(run)))
		hm_kept_add(run->kept_filter, filter_bytes(run));
	else
		hm_run_drop_filter(run);
	MemoryContextSetParent(run->context, CacheMemoryContext);
	return run;
}

static void
read_directory(CachedView *cached, const CachedView *previous, Snapshot snapshot)
{
	HmView *view = &cached->view;
	bool same_transaction = previous != NULL && previous->own_xid == cached->own_xid;
	int capacity = 8;
	int position = 0;
	HmDeltaScan scan;
	MemoryContext caller;

	/* What a scan frees would stay with the view. */
	view->runs = MemoryContextAlloc(view->context, capacity * sizeof(HmRun *));
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(view->context, "hudimerge directory", ALLOCSET_DEFAULT_SIZES));
	hm_delta_scan_directory(&scan, cached->table->store, snapshot);
	while (hm_delta_next(&scan))
	{
		int64 id = hm_delta_id(&scan);
		HmRun *run;

		if (id == HM_PROGRESS_ID)
		{
			read_progress(view, &scan);
			continue;
		}
		if (view->nruns == capacity)
			view->runs = repalloc(view->runs, sizeof(HmRun *) * (capacity *= 2));

		run = previous != NULL ? find_run(&previous->view, &position, id) : NULL;

		/* What is known about a transaction's own run changes when it commits. */
		if (run != NULL && run->shared.cmin != InvalidCommandId && !same_transaction)
			run = NULL;
		run = reuse_or_read_run(run, &scan);
		run->users++;
		view->runs[view->nruns++] = run;
	}
	hm_delta_end(&scan);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

static CachedView *
load_view(HmTable *table, Snapshot snapshot)
{
	MemoryContext context =
		AllocSetContextCreate(table->context, "hudimerge view", ALLOCSET_START_SMALL_SIZES);
	CachedView *cached = MemoryContextAllocZero(context, sizeof(CachedView));
	MemoryContext caller = MemoryContextSwitchTo(context);
	CachedView *previous = table->views != NIL ? linitial(table->views) : NULL;

	/* Until it is whole it is stale, so that an error leaves it to be swept away. */
	cached->view.context = context;
	cached->table = table;
	cached->stale = true;
	cached->on_free = (MemoryContextCallback){.func = on_free, .arg = cached};
	MemoryContextRegisterResetCallback(context, &cached->on_free);
	list_as_used(cached);

	cached->transaction = transaction;
	cached->own_xid = GetTopTransactionIdIfAny();
	cached->snapshot = *snapshot;
	cached->snapshot.xip = copy_xids(snapshot->xip, snapshot->xcnt);
	cached->snapshot.subxip = copy_xids(snapshot->subxip, snapshot->subxcnt);
	if ((previous != NULL && previous->view.nruns > 0) || hm_delta_may_have_rows(table->store))
		read_directory(cached, previous, snapshot);
	else
		cached->view.loose = HM_LOOSE_NONE;

	MemoryContextSwitchTo(table->context);
	table->views = lcons(cached, table->views);
	cached->stale = false;
	MemoryContextSwitchTo(caller);
	return cached;
}

static void
drop_idle_views(HmTable *table)
{
	int kept = 0;

	/* Freeing a view takes it out of the list. */
	for (int i = 0; i < list_length(table->views);)
	{
		CachedView *cached = list_nth(table->views, i);

		if (cached->users == 0 && (cached->stale || ++kept > IDLE_VIEWS_PER_TABLE))
			MemoryContextDelete(cached->view.context);
		else
			i++;
	}
}

static CachedView *
find_view(const HmTable *table, Snapshot snapshot)
{
	ListCell *cell;

	foreach (cell, table->views)
	{
		CachedView *cached = lfirst(cell);

		/* A serializable transaction has to do its own reading, for the predicate locks. */
		if (!is_view_of(cached, snapshot) ||
			(IsolationIsSerializable() && cached->transaction != transaction))
			continue;
		if (cached->view.overlay == NULL || cached->view.overlay_tids == hm_catalog_hold_tids())
			return cached;
		cached->stale = true;
	}
	return NULL;
}

void
hm_view_release(HmViewPin *pin)
{
	if (pin->cached == NULL)
		return;
	pin->cached->users--;
	pin->cached = NULL;
	dlist_delete(&pin->node);
}

static void
release_on_free(void *pin)
{
	hm_view_release(pin);
}

HmView *
hm_view_acquire(HmTable *table, Snapshot snapshot, HmViewPin **pin)
{
	CachedView *found = find_view(table, snapshot);
	CachedView *cached = found != NULL ? found : load_view(table, snapshot);

	*pin = palloc(sizeof(HmViewPin));
	**pin = (HmViewPin){.cached = cached, .on_free = {.func = release_on_free, .arg = *pin}};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &(*pin)->on_free);
	dlist_push_head(&pins, &(*pin)->node);
	cached->users++;
	list_as_used(cached);

	if (found == NULL)
		drop_idle_views(table);
	if (found == NULL && cached->view.nruns > 0)
		hm_table_wants_compactor(table);
	return &cached->view;
}

void
hm_views_retire(HmTable *table)
{
	ListCell *cell;

	foreach (cell, table->views)
		((CachedView *) lfirst(cell))->stale = true;
	drop_idle_views(table);
}

static void
drop_overlay(HmView *view)
{
	if (view->overlay == NULL)
		return;
	MemoryContextDelete(view->overlay_context);
	view->overlay = NULL;
	view->overlay_spilled = false;
	view->searches = 0;
}

void
hm_views_make_room(void)
{
	dlist_iter iter;

	dlist_reverse_foreach(iter, &used)
	{
		CachedView *cached = dlist_container(CachedView, in_use, iter.cur);

		if (hm_shares_total() <= (Size) work_mem * 1024 / 4)
			break;
		if (cached->users == 0)
			drop_overlay(&cached->view);
	}
}

void
hm_views_note_write(Oid relid, CommandId cid, bool directory)
{
	HmTable *table = hm_table_peek(relid);
	ListCell *cell;

	foreach (cell, table != NULL ? table->views : NIL)
	{
		CachedView *cached = lfirst(cell);

		/* Loose entries, base rows and marks are read afresh by everything but the overlay. */
		if (cached->snapshot.curcid > cid &&
			(directory || cached->view.overlay != NULL || cached->view.loose == HM_LOOSE_NONE))
			cached->stale = true;
	}
}

void
hm_views_at_subtransaction_abort(void)
{
	dlist_iter iter;

	if (!TransactionIdIsValid(GetCurrentTransactionIdIfAny()))
		return; /* it wrote nothing */
	dlist_foreach (iter, &used)
		dlist_container(CachedView, in_use, iter.cur)->stale = true;
}

/* Only the overlay that was used last outlives the transaction, and only if it is in memory. */
void
hm_views_at_transaction_end(void)
{
	bool keep_overlay = true;
	dlist_mutable_iter iter;

	transaction++;
	while (!dlist_is_empty(&pins))
		hm_view_release(dlist_head_element(HmViewPin, node, &pins));
	dlist_foreach_modify (iter, &used)
	{
		CachedView *cached = dlist_container(CachedView, in_use, iter.cur);
		HmView *view = &cached->view;

		if (cached->stale && !list_member_ptr(cached->table->views, cached))
		{
			MemoryContextDelete(view->context); /* it failed to load */
			continue;
		}
		if (view->overlay != NULL && keep_overlay && !view->overlay_spilled && !cached->stale &&
			!TransactionIdIsValid(cached->own_xid))
		{
			keep_overlay = false;
			continue;
		}
		drop_overlay(view);
		dlist_delete(&cached->in_use);
		cached->listed = false;
	}
}
