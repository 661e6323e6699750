/*
 * statement.h
 *	  What the statement behind a call of the access method is doing.
 *
 * The executor hooks keep track of it.  COPY and logical replication have no executor statement.
 * The hooks also miss the one during which the library is loaded, which happens when a session's
 * first write reaches a hudimerge table by tuple routing.
 */
#ifndef HM_STATEMENT_H
#define HM_STATEMENT_H

#include "executor/execdesc.h"

#include "table/xact.h"
#include "write/send.h"

/* How the running statement's insertions into a table are meant. */
typedef struct HmTarget
{
	Oid relid;
	HmSender *sender;		  /* for upserts; NULL if it has none */
	bool indexes_are_wrapped; /* they then stay open, and so wrapped, to the statement's end */
} HmTarget;

/* A statement that writes, for as long as the executor runs or finishes it */
typedef struct HmStatement
{
	QueryDesc *query;
	struct HmStatement *outer;
	ModifyTableState *writing_node; /* the innermost that is running, if the query has several */
	HmTarget first;					/* most statements have only one */
	HTAB *others;
} HmStatement;

extern void hm_statement_init(void);

/* The caller has 'statement' on its stack, and leaves it on an error too. */
extern void hm_statement_enter(HmStatement *statement, QueryDesc *query);
extern void hm_statement_leave(HmStatement *statement);

/* The innermost, or NULL. */
static inline HmStatement *
hm_running_statement(void)
{
	return hm_current_xact != NULL ? hm_current_xact->statement : NULL;
}

/* Make a started query's writing nodes say when they run, if it has more than one. */
extern void hm_watch_writing_nodes(QueryDesc *query);

/* NULL if no statement is known for the command.  Checks that the user may upsert. */
extern HmTarget *hm_statement_target(Relation rel, CommandId cid);

/*
 * Is the row that the running statement is inserting a record, and not from MERGE or an UPDATE that
 * moves it between partitions? If so, the target's sender is made ready for it.
 */
extern bool hm_statement_is_upserting(HmSender *sender, Relation rel);

/* Is the running statement looking for a conflict on behalf of ON CONFLICT DO NOTHING? */
extern bool hm_statement_ignores_conflicts(void);

/*
 * A sender for when hm_statement_target() returns NULL.  It checks rights too, and lives in the
 * current memory context.  NULL if the row is not a record.
 */
extern HmSender *hm_sender_without_statement(Relation rel, CommandId cid);

/* Does the executor pass over a row that it is told this command has already changed? */
extern bool hm_statement_can_skip_row(CommandId cid);

#endif
