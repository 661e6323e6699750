/*
 * commands.h
 *	  Command ids for a statement that writes one row more than once.
 *
 * A command can neither lock nor update a version that it wrote itself.  Yet an UPDATE first folds
 * its key and then updates the result.  So the fold, and then the update, get later ids of their
 * own, which are remembered as standing for the statement's.
 */
#ifndef HM_COMMANDS_H
#define HM_COMMANDS_H

#include "access/htup.h"

/* An id for folds that change no row as readers see it, on behalf of command 'origin'. */
extern CommandId hm_fold_command(CommandId origin, HeapTuple version);
extern bool hm_is_fold_command(CommandId cid);

/* The id with which 'origin' can lock or replace a version: its own, unless a fold wrote that. */
extern CommandId hm_command_for(CommandId origin, HeapTuple version);

/* The command that an id stands for. */
extern CommandId hm_command_origin(CommandId cid);

/*
 * Stop reusing the ids given out so far.  The new query's snapshot sees them, and must not see rows
 * that are written while it runs.
 */
extern void hm_commands_at_query_start(void);

#endif
