/*
 * watch.c
 *	  The list of watched tables, in shared memory.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "util/shared_area.h"
#include "worker/watch.h"

#define MAX_WATCHED 1024

/* Longer than a backend lets pass between its calls for a table that it keeps writing */
#define WATCH_MS 3000

typedef struct Watched
{
	Oid database;
	Oid relid;
	TimestampTz until;
} Watched;

typedef struct WatchList
{
	slock_t mutex;
	int count;
	Watched tables[MAX_WATCHED];
} WatchList;

static void
initialize_list(void *address)
{
	SpinLockInit(&((WatchList *) address)->mutex);
	((WatchList *) address)->count = 0;
}

static WatchList *
get_list(void)
{
	static HmSharedArea area = {"hudimerge watched tables", initialize_list};

	return hm_shared_area(&area, sizeof(WatchList));
}

void
hm_watch_table(Oid relid)
{
	WatchList *list = get_list();
	TimestampTz until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), WATCH_MS);
	int i = 0;

	if (list == NULL)
		return;
	SpinLockAcquire(&list->mutex);
	while (i < list->count &&
		   (list->tables[i].relid != relid || list->tables[i].database != MyDatabaseId))
		i++;
	if (i < MAX_WATCHED)
	{
		list->tables[i] = (Watched){MyDatabaseId, relid, until};
		list->count = Max(list->count, i + 1);
	}
	SpinLockRelease(&list->mutex);
}

/* This also drops the expired entries of all databases. */
List *
hm_watched_tables(void)
{
	WatchList *list = get_list();
	TimestampTz now = GetCurrentTimestamp();
	Oid found[MAX_WATCHED];
	int nfound = 0;
	List *tables = NIL;

	if (list == NULL)
		return NIL;
	SpinLockAcquire(&list->mutex);
	for (int i = list->count - 1; i >= 0; i--)
	{
		if (list->tables[i].until < now)
			list->tables[i] = list->tables[--list->count];
		else if (list->tables[i].database == MyDatabaseId)
			found[nfound++] = list->tables[i].relid;
	}
	SpinLockRelease(&list->mutex);

	for (int i = 0; i < nfound; i++)
		tables = lappend_oid(tables, found[i]);
	return tables;
}
