/*
 * manifest.h
 *	  A table's delta and bottom runs, as one snapshot sees it.
 *
 * Equal snapshots see the same delta, so a backend keeps its last few manifests and whatever was
 * worked out from them.  Manifests share the headers of runs, which never change.
 */
#ifndef HM_MANIFEST_H
#define HM_MANIFEST_H

#include "storage/run.h"
#include "table/table.h"

typedef enum HmLooseState
{
	HM_LOOSE_UNKNOWN,
	HM_LOOSE_NONE,
	HM_LOOSE_SOME
} HmLooseState;

typedef struct HmManifest
{
	MemoryContext context;

	HmEpochs epochs;
	int nruns;
	HmRun **runs; /* of the delta, in order of id */

	int nbottom;
	HmRun **bottom; /* in key order */
	int64 bottom_entries;
	int64 bottom_rows;
	int64 bottom_pages;

	/* A compaction in slices: records stored before an instant, of keys up to one, are folded. */
	HmInstant folded_before; /* HM_INSTANT_NONE if there is none under way */
	Datum *folded_through;	 /* NULL before its first slice */
	int64 folded_entries;

	HmLooseState loose;
	int lookups;	/* of keys, while that is unknown: see read/reader.c */
	int keys_noted; /* see read/serializable.c */

	/* For overlay.c, in a child of 'context' */
	struct HmOverlay *overlay;
	MemoryContext overlay_context;
	uint64 overlay_tids; /* from hm_side_hold_tids() */
	bool overlay_spilled;
	int64 searches; /* the work done without an overlay: see index/pass.c */
} HmManifest;

typedef struct HmManifestPin HmManifestPin;

/*
 * Find or load the manifest for an MVCC snapshot, and pin it.  It stays until the pin is released,
 * the current memory context goes, or the transaction ends.
 */
extern HmManifest *hm_manifest_acquire(HmTable *table, Snapshot snapshot, HmManifestPin **pin);
extern void hm_manifest_release(HmManifestPin *pin);

/* The place of a run among those of the delta, or -1 */
extern int hm_manifest_find(const HmManifest *manifest, int64 id);

/*
 * Free the overlays that nobody is using, if reads hold much of work_mem.  Call it before asking
 * for a lot of that.
 */
extern void hm_manifests_make_room(void);

/* This transaction is changing the table in command 'cid'; 'directory' if that includes runs. */
extern void hm_manifests_note_write(HmTable *table, CommandId cid, bool directory);

/* Is anyone reading the table with a snapshot that sees command 'cid'? */
extern bool hm_manifests_read_after(const HmTable *table, CommandId cid);

/* The cache is replacing this HmTable: mark its manifests stale, and free the unpinned ones. */
extern void hm_manifests_retire(HmTable *table);

extern void hm_manifests_at_subtransaction_abort(void);
extern void hm_manifests_at_transaction_end(void);

static inline bool
hm_manifest_is_known_empty(const HmManifest *manifest)
{
	return manifest->nruns == 0 && manifest->nbottom == 0 && manifest->loose == HM_LOOSE_NONE;
}

/* The runs of both kinds, numbered from 0 */
static inline int
hm_manifest_all_runs(const HmManifest *manifest)
{
	return manifest->nbottom + manifest->nruns;
}

static inline HmRun *
hm_manifest_run(const HmManifest *manifest, int number)
{
	return number < manifest->nbottom ? manifest->bottom[number]
									  : manifest->runs[number - manifest->nbottom];
}

/* The entries in the runs of the delta, without the bottom ones */
static inline int64
hm_manifest_entries_in_runs(const HmManifest *manifest)
{
	int64 total = 0;

	for (int i = 0; i < manifest->nruns; i++)
		total += manifest->runs[i]->nentries;
	return total;
}

#endif
