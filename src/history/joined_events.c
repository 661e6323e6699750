/*
 * joined_events.c
 *	  Merging the leaves' sorted events.
 *
 * Each key looks at every leaf, as sending a record with a global key does.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "history/events.h"
#include "history/joined_events.h"
#include "history/span.h"
#include "read/merged.h"
#include "rule/columns.h"
#include "table/cache.h"
#include "util/setting.h"

#define MIN_SORT_KB 64

typedef struct Leaf
{
	HmReader reader;
	HmKeyReader keys;
	HmEvents *events;
	const Datum *key;	  /* NULL at the end */
	bool is_on_key;		  /* that is the current key */
	const HmEvent *event; /* its next one for the current key, or NULL */
} Leaf;

struct HmJoinedEvents
{
	const Datum *key;
	Leaf *returned; /* the leaf whose event the caller has */
	int nleaves;
	Leaf leaves[FLEXIBLE_ARRAY_MEMBER];
};

static bool
have_same_key(const HmRule *a, const HmRule *b)
{
	if (a->nkeys != b->nkeys)
		return false;
	for (int i = 0; i < a->nkeys; i++)
		if (strcmp(hm_column_name(a->desc, a->key[i]), hm_column_name(b->desc, b->key[i])) != 0)
			return false;
	return true;
}

bool
hm_leaves_share_key(List *leaves)
{
	ListCell *cell;

	foreach (cell, leaves)
	{
		const HmTable *table = hm_table_get(lfirst(cell));

		if (!hm_table_has_key(table) || !table->rule->key_is_global ||
			!have_same_key(table->rule, hm_table_get(linitial(leaves))->rule))
			return false;
	}
	return list_length(leaves) > 1;
}

HmJoinedEvents *
hm_joined_begin(List *leaves, HmInstant after, Snapshot snapshot)
{
	HmJoinedEvents *joined =
		palloc0(offsetof(HmJoinedEvents, leaves) + list_length(leaves) * sizeof(Leaf));
	int guc_level = NewGUCNestLevel();

	Assert(leaves != NIL);
	joined->nleaves = list_length(leaves);
	hm_set_for_now("work_mem", psprintf("%d", Max(work_mem / joined->nleaves, MIN_SORT_KB)));
	for (int i = 0; i < joined->nleaves; i++)
	{
		Leaf *leaf = &joined->leaves[i];

		hm_open_history_reader(&leaf->reader, list_nth(leaves, i), snapshot);
		hm_key_reader_begin(&leaf->keys, &leaf->reader, true);
		leaf->events =
			hm_events_begin(&leaf->reader, &(HmHistoryRange){after, HM_INSTANT_OWN}, HM_ALL_EVENTS);
		leaf->key = hm_events_next_key(leaf->events);
	}
	AtEOXact_GUC(true, guc_level);
	return joined;
}

const Datum *
hm_joined_next_key(HmJoinedEvents *joined)
{
	HmKey *definition = joined->leaves[0].reader.table->key;
	Leaf *end = joined->leaves + joined->nleaves;
	const Datum *least = NULL;

	CHECK_FOR_INTERRUPTS();
	for (Leaf *leaf = joined->leaves; leaf < end; leaf++)
	{
		if (leaf->is_on_key)
			leaf->key = hm_events_next_key(leaf->events);
		if (leaf->key != NULL &&
			(least == NULL || hm_key_compare(definition, leaf->key, least) < 0))
			least = leaf->key;
	}
	for (Leaf *leaf = joined->leaves; leaf < end; leaf++)
	{
		leaf->is_on_key = leaf->key != NULL &&
						  (leaf->key == least || hm_key_compare(definition, leaf->key, least) == 0);
		leaf->event = leaf->is_on_key ? hm_events_next(leaf->events) : NULL;
	}
	joined->returned = NULL;
	return joined->key = least;
}

static bool
arrived_before(const HmEvent *a, const HmEvent *b)
{
	return a->instant != b->instant ? a->instant < b->instant : a->step < b->step;
}

const HmEvent *
hm_joined_next(HmJoinedEvents *joined, int *leaf)
{
	Leaf *first = NULL;

	CHECK_FOR_INTERRUPTS();
	if (joined->returned != NULL)
		joined->returned->event = hm_events_next(joined->returned->events);
	for (int i = 0; i < joined->nleaves; i++)
	{
		const HmEvent *event = joined->leaves[i].event;

		if (event != NULL && (first == NULL || arrived_before(event, first->event)))
		{
			first = &joined->leaves[i];
			*leaf = i;
		}
	}
	joined->returned = first;
	return first != NULL ? first->event : NULL;
}

int
hm_joined_present(HmJoinedEvents *joined, HmReplay *state)
{
	*state = (HmReplay){0};
	for (int i = 0; i < joined->nleaves; i++)
	{
		Leaf *leaf = &joined->leaves[i];
		HmKeyState merged;
		HmGroup group;

		hm_reader_lookup_to_merge(&leaf->reader, joined->key, &group);
		hm_key_reader_merge(&leaf->keys, &group, true, &merged);
		if (merged.row != NULL || merged.marks != NIL)
		{
			*state = (HmReplay){merged.row, merged.marks};
			return i;
		}
	}
	return -1;
}

void
hm_joined_end(HmJoinedEvents *joined)
{
	for (int i = 0; i < joined->nleaves; i++)
	{
		hm_events_end(joined->leaves[i].events);
		hm_key_reader_end(&joined->leaves[i].keys);
		hm_reader_close(&joined->leaves[i].reader);
	}
	pfree(joined);
}
