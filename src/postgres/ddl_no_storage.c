/*
 * ddl_no_storage.c
 *	  What maintain.h means while there is no delta: nothing is ever pending or marked.
 *
 * These are weak, so the real functions replace them.  Remove this file once those exist.
 */
#include "postgres.h"

#include "access/htup.h"

#include "table/maintain.h"

__attribute__((weak)) void
hm_fold_everything(Relation rel)
{
}

__attribute__((weak)) void
hm_note_rewrite(Relation rel)
{
}

__attribute__((weak)) void
hm_forget_table(Oid relid)
{
}

__attribute__((weak)) HmSavedMarks *
hm_take_marks(Relation rel)
{
	return NULL;
}

__attribute__((weak)) void
hm_put_marks_back(Relation rel, HmSavedMarks *saved, HmConvertMarks convert, void *arg)
{
}
