/*
 * ddl.h
 *	  The state that a DDL command keeps between its two event triggers.
 */
#ifndef HM_DDL_H
#define HM_DDL_H

#include "nodes/pg_list.h"

/*
 * A command between ddl_command_start and ddl_command_end.  It and its lists live in the memory
 * context of the command's parse tree.  The event triggers make that context current.
 */
typedef struct HmDdl
{
	Node *statement;
	void *state; /* passed from the statement's "before" handler to its "after" handler */

	List *prepared;		  /* OIDs of the tables that ALTER TABLE has prepared for a change */
	List *to_check;		  /* OIDs of the tables whose rule is checked at the end */
	List *new_partitions; /* OIDs of the tables that the command makes partitions */
	List *missing_before; /* HmTables from before the command; see keep_missing.c */
	List *were_sorted;	  /* OIDs of the tables that had a sorted base; see layout.h */
	List *were_keyless;	  /* OIDs of the tables that had no key; see merge_key.h */
	List *lost_index;	  /* OIDs of the tables whose indexes DROP INDEX names */
	bool builds_indexes;
	bool may_drop_rule_constraint; /* is a rule constraint being dropped on purpose? */

	/* OIDs that are collected while PostgreSQL runs the command. */
	List *rewritten;			/* tables that it rewrote */
	List *lost_key;				/* tables, not prepared, whose primary key it dropped */
	List *lost_unique;			/* the same for a unique constraint, which a merge_key may need */
	List *lost_rule_constraint; /* tables whose rule constraint it dropped as a side effect */
	List *lost_partition;		/* partitioned tables above a hudimerge table that it dropped */
	List *changed_functions;	/* functions that it created, replaced or altered */
	List *changed_row_types;	/* row types that gained or lost an attribute */
} HmDdl;

/* Push a command.  The current memory context must be that of its parse tree. */
extern HmDdl *hm_begin_ddl(Node *statement);

/* Take a finished command off the stack.  A failed one leaves when its parse tree is freed. */
extern void hm_end_ddl(HmDdl *ddl);

/*
 * The command with this parse tree.  NULL if it began before the event triggers existed, as CREATE
 * EXTENSION hudimerge does.
 */
extern HmDdl *hm_find_ddl(Node *statement);

/* The innermost command under way, or NULL. */
extern HmDdl *hm_current_ddl(void);

/* Add an OID to one of the command's lists, unless it is there.  Any memory context will do. */
extern void hm_ddl_note(HmDdl *ddl, List **list, Oid object);

#endif
