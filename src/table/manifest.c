/*
 * manifest.c
 *	  The cache of manifests.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "table/manifest.h"
#include "util/budget.h"

/* A statement that locks rows works with two snapshots: its own and the latest. */
#define IDLE_MANIFESTS_PER_TABLE 2

typedef struct CachedManifest
{
	HmManifest manifest;
	HmTable *table;
	int nruns;
	HmRun **runs; /* of both kinds, in order of id */
	int users;
	bool stale;

	SnapshotData snapshot; /* only ever compared */
	TransactionId own_xid;
	uint64 transaction; /* that loaded it */

	dlist_node in_use; /* in 'used', if 'listed' */
	bool listed;
	MemoryContextCallback on_free;
} CachedManifest;

/* A scan that fails is never ended, but its memory is freed. */
struct HmManifestPin
{
	CachedManifest *cached; /* NULL once released */
	dlist_node node;
	MemoryContextCallback on_free;
};

static dlist_head pins = DLIST_STATIC_INIT(pins);

/* The manifests that this transaction acquired, the latest first, and one from before it. */
static dlist_head used = DLIST_STATIC_INIT(used);

static uint64 transaction = 0;

static bool
same_xids(const TransactionId *a, const TransactionId *b, uint32 count)
{
	return count == 0 || memcmp(a, b, count * sizeof(TransactionId)) == 0;
}

/*
 * Was the manifest loaded under an equal snapshot? Command ids matter only once the transaction has
 * an XID, and so may have written something.
 */
static bool
is_manifest_of(const CachedManifest *cached, Snapshot snapshot)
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

/*
 * Reset callback of a manifest's context: unlink it, and free the runs that no other uses.  If the
 * table's context is being deleted, this runs while the table is still there.
 */
static void
on_free(void *arg)
{
	CachedManifest *cached = arg;

	if (cached->listed)
		dlist_delete(&cached->in_use);
	cached->table->manifests = list_delete_ptr(cached->table->manifests, cached);
	for (int i = 0; i < cached->nruns; i++)
		if (--cached->runs[i]->users == 0)
			hm_run_free(cached->runs[i]);
}

static void
list_as_used(CachedManifest *cached)
{
	if (cached->listed)
		dlist_delete(&cached->in_use);
	dlist_push_head(&used, &cached->in_use);
	cached->listed = true;
}

static int
compare_ids(const void *a, const void *b)
{
	int64 first = (*(HmRun *const *) a)->id;
	int64 second = (*(HmRun *const *) b)->id;

	return (first > second) - (first < second);
}

static int
find_run(HmRun **runs, int count, int64 id)
{
	HmRun wanted;
	HmRun *key = &wanted;
	HmRun **found;

	if (count == 0)
		return -1;
	wanted.id = id;
	found = bsearch(&key, runs, count, sizeof(HmRun *), compare_ids);
	return found != NULL ? (int) (found - runs) : -1;
}

int
hm_manifest_find(const HmManifest *manifest, int64 id)
{
	return find_run(manifest->runs, manifest->nruns, id);
}

static int
compare_first_keys(const void *a, const void *b, void *key)
{
	return hm_key_compare(key, (*(HmRun *const *) a)->first_key, (*(HmRun *const *) b)->first_key);
}

/* Divide the runs into the delta's, in order of id, and the bottom ones, in key order. */
static void
sort_out_runs(CachedManifest *cached)
{
	HmManifest *manifest = &cached->manifest;

	qsort(cached->runs, cached->nruns, sizeof(HmRun *), compare_ids);
	manifest->runs = MemoryContextAlloc(manifest->context, 2 * sizeof(HmRun *) * cached->nruns);
	manifest->bottom = manifest->runs + cached->nruns;
	for (int i = 0; i < cached->nruns; i++)
	{
		HmRun *run = cached->runs[i];

		if (!run->is_bottom)
		{
			manifest->runs[manifest->nruns++] = run;
			continue;
		}
		manifest->bottom[manifest->nbottom++] = run;
		manifest->bottom_entries += run->nentries;
		manifest->bottom_rows += run->nrows;
		manifest->bottom_pages += run->pages.count;
	}
	qsort_arg(manifest->bottom, manifest->nbottom, sizeof(HmRun *), compare_first_keys,
			  cached->table->key);
}

static void
read_progress(HmManifest *manifest, HmDeltaScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(manifest->context);
	HmSliceProgress progress = hm_delta_read_progress(scan);
	HeapTuple key = progress.key;

	for (int i = 0; i < progress.nruns; i++)
		manifest->folded_entries += progress.runs[i].entries;
	if (key != NULL)
	{
		manifest->folded_through = palloc(scan->store->key->ncolumns * sizeof(Datum));
		hm_key_extract(scan->store->key, key, manifest->folded_through);
	}
	MemoryContextSwitchTo(caller);
	manifest->folded_before = hm_delta_instant(scan);
}

/* Fill in the manifest's runs and compaction progress, sharing run headers with 'previous'. */
static void
read_directory(CachedManifest *cached, const CachedManifest *previous, Snapshot snapshot)
{
	HmManifest *manifest = &cached->manifest;
	bool same_transaction = previous != NULL && previous->own_xid == cached->own_xid;
	int capacity = 8;
	HmDeltaScan scan;
	MemoryContext caller;
	Size size;

	/* Scan in a temporary context, or the manifest's would keep the memory that the scan used. */
	cached->runs = MemoryContextAlloc(manifest->context, capacity * sizeof(HmRun *));
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(manifest->context, "hudimerge directory", ALLOCSET_DEFAULT_SIZES));
	manifest->epochs = hm_epochs_of(cached->table->store, snapshot);
	size = manifest->epochs.count * sizeof(int64);
	manifest->epochs.numbers =
		memcpy(MemoryContextAlloc(manifest->context, size), manifest->epochs.numbers, size);
	hm_delta_scan(&scan, cached->table->store, snapshot, manifest->epochs, HM_SCAN_DIRECTORY, 0);
	while (hm_delta_next(&scan))
	{
		int64 id = hm_delta_id(&scan);
		int known = previous != NULL ? find_run(previous->runs, previous->nruns, id) : -1;
		HmRun *run = known >= 0 ? previous->runs[known] : NULL;

		if (id == HM_PROGRESS_ID)
		{
			read_progress(manifest, &scan);
			continue;
		}
		if (cached->nruns == capacity)
			cached->runs = repalloc(cached->runs, sizeof(HmRun *) * (capacity *= 2));

		/* What is known about a transaction's own run changes when it commits. */
		if (run == NULL || (run->shared.cmin != InvalidCommandId && !same_transaction))
			run = hm_run_read_header(&scan, CacheMemoryContext);
		run->users++;
		cached->runs[cached->nruns++] = run;
	}
	hm_delta_end(&scan);
	sort_out_runs(cached);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

static CachedManifest *
load_manifest(HmTable *table, Snapshot snapshot)
{
	MemoryContext context =
		AllocSetContextCreate(table->context, "hudimerge manifest", ALLOCSET_START_SMALL_SIZES);
	CachedManifest *cached = MemoryContextAllocZero(context, sizeof(CachedManifest));
	MemoryContext caller = MemoryContextSwitchTo(context);
	CachedManifest *previous = table->manifests != NIL ? linitial(table->manifests) : NULL;

	/* Until it is whole it is stale, so that an error leaves it to be swept away. */
	cached->manifest.context = context;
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
	if ((previous != NULL && previous->nruns > 0) || hm_delta_may_have_rows(table->store))
		read_directory(cached, previous, snapshot);
	else
		cached->manifest.loose = HM_LOOSE_NONE;

	MemoryContextSwitchTo(table->context);
	table->manifests = lcons(cached, table->manifests);
	cached->stale = false;
	MemoryContextSwitchTo(caller);
	return cached;
}

/* Free the unpinned manifests that are stale, or beyond the newest few. */
static void
drop_idle_manifests(HmTable *table)
{
	int kept = 0;

	/* Freeing a manifest takes it out of the list. */
	for (int i = 0; i < list_length(table->manifests);)
	{
		CachedManifest *cached = list_nth(table->manifests, i);

		if (cached->users == 0 && (cached->stale || ++kept > IDLE_MANIFESTS_PER_TABLE))
			MemoryContextDelete(cached->manifest.context);
		else
			i++;
	}
}

/* A cached manifest for the snapshot, or NULL.  One whose overlay has outdated TIDs goes stale. */
static CachedManifest *
find_manifest(const HmTable *table, Snapshot snapshot)
{
	ListCell *cell;

	foreach (cell, table->manifests)
	{
		CachedManifest *cached = lfirst(cell);

		/* A serializable transaction has to do its own reading, for the predicate locks. */
		if (!is_manifest_of(cached, snapshot) ||
			(IsolationIsSerializable() && cached->transaction != transaction))
			continue;
		if (cached->manifest.overlay == NULL ||
			cached->manifest.overlay_tids == hm_side_hold_tids())
			return cached;
		cached->stale = true;
	}
	return NULL;
}

void
hm_manifest_release(HmManifestPin *pin)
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
	hm_manifest_release(pin);
}

HmManifest *
hm_manifest_acquire(HmTable *table, Snapshot snapshot, HmManifestPin **pin)
{
	CachedManifest *found = find_manifest(table, snapshot);
	CachedManifest *cached = found != NULL ? found : load_manifest(table, snapshot);

	*pin = palloc(sizeof(HmManifestPin));
	**pin = (HmManifestPin){.cached = cached, .on_free = {.func = release_on_free, .arg = *pin}};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &(*pin)->on_free);
	dlist_push_head(&pins, &(*pin)->node);
	cached->users++;
	list_as_used(cached);

	if (found == NULL)
		drop_idle_manifests(table);
	if (found == NULL && cached->manifest.nruns > 0)
		hm_table_wants_compactor(table);
	return &cached->manifest;
}

void
hm_manifests_retire(HmTable *table)
{
	ListCell *cell;

	foreach (cell, table->manifests)
		((CachedManifest *) lfirst(cell))->stale = true;
	drop_idle_manifests(table);
}

static void
drop_overlay(HmManifest *manifest)
{
	if (manifest->overlay == NULL)
		return;
	MemoryContextDelete(manifest->overlay_context);
	manifest->overlay = NULL;
	manifest->overlay_spilled = false;
	manifest->searches = 0;
}

void
hm_manifests_make_room(void)
{
	dlist_iter iter;

	dlist_reverse_foreach(iter, &used)
	{
		CachedManifest *cached = dlist_container(CachedManifest, in_use, iter.cur);

		if (hm_shares_total() <= (Size) work_mem * 1024 / 4)
			break;
		if (cached->users == 0)
			drop_overlay(&cached->manifest);
	}
}

void
hm_manifests_note_write(HmTable *table, CommandId cid, bool directory)
{
	ListCell *cell;

	foreach (cell, table->manifests)
	{
		CachedManifest *cached = lfirst(cell);

		/* Loose entries, base rows and marks are read afresh by everything but the overlay. */
		if (cached->snapshot.curcid > cid && (directory || cached->manifest.overlay != NULL ||
											  cached->manifest.loose == HM_LOOSE_NONE))
			cached->stale = true;
	}
}

bool
hm_manifests_read_after(const HmTable *table, CommandId cid)
{
	dlist_iter iter;

	dlist_foreach (iter, &pins)
	{
		const CachedManifest *cached = dlist_container(HmManifestPin, node, iter.cur)->cached;

		if (cached->table->relid == table->relid && cached->snapshot.curcid > cid)
			return true;
	}
	return false;
}

/* The manifests in use may show writes that are being rolled back, so mark them all stale. */
void
hm_manifests_at_subtransaction_abort(void)
{
	dlist_iter iter;

	if (!TransactionIdIsValid(GetCurrentTransactionIdIfAny()))
		return; /* it wrote nothing */
	dlist_foreach (iter, &used)
		dlist_container(CachedManifest, in_use, iter.cur)->stale = true;
}

/* Only the overlay that was used last outlives the transaction, and only if it is in memory. */
void
hm_manifests_at_transaction_end(void)
{
	bool keep_overlay = true;
	dlist_mutable_iter iter;

	transaction++;
	while (!dlist_is_empty(&pins))
		hm_manifest_release(dlist_head_element(HmManifestPin, node, &pins));
	dlist_foreach_modify (iter, &used)
	{
		CachedManifest *cached = dlist_container(CachedManifest, in_use, iter.cur);
		HmManifest *manifest = &cached->manifest;

		if (cached->stale && !list_member_ptr(cached->table->manifests, cached))
		{
			MemoryContextDelete(manifest->context); /* it failed to load */
			continue;
		}
		if (manifest->overlay != NULL && keep_overlay && !manifest->overlay_spilled &&
			!cached->stale && !TransactionIdIsValid(cached->own_xid))
		{
			keep_overlay = false;
			continue;
		}
		drop_overlay(manifest);
		dlist_delete(&cached->in_use);
		cached->listed = false;
	}
}
