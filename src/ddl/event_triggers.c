/*
 * event_triggers.c
 *	  The entry point: what runs before and after each kind of DDL command.
 *
 * PostgreSQL gives a table access method no options and tells it of almost no DDL, so event
 * triggers do the work.  They also load the library.  An error in either trigger undoes the whole
 * command.  See README for the flow.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/event_trigger.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "ddl/alter_after.h"
#include "ddl/alter_before.h"
#include "ddl/check_table.h"
#include "ddl/create.h"
#include "ddl/ddl.h"
#include "ddl/fold.h"
#include "ddl/keep_missing.h"
#include "ddl/key_hashing.h"
#include "ddl/layout.h"
#include "ddl/merge_key.h"
#include "ddl/move_tombstones.h"
#include "ddl/other_commands.h"
#include "ddl/publication.h"
#include "ddl/repack.h"
#include "ddl/side_effects.h"

PG_FUNCTION_INFO_V1(hm_ddl_event);

/* What to call before and after PostgreSQL runs a kind of statement.  Either may be NULL. */
typedef struct Handler
{
	NodeTag tag;
	void (*before)(HmDdl *ddl);
	void (*after)(HmDdl *ddl);
} Handler;

static const Handler handlers[] = {
	{T_CreateStmt, hm_before_create, hm_after_create},
	{T_CreateForeignTableStmt, hm_before_create, NULL},
	{T_CreateTableAsStmt, hm_before_create, hm_after_create},
	{T_CreateSchemaStmt, hm_before_create, hm_after_create},
	{T_AlterTableStmt, hm_before_alter, hm_after_alter},
	{T_RenameStmt, hm_before_rename, NULL},
	{T_IndexStmt, hm_before_create_index, NULL},
	{T_CreateTrigStmt, hm_before_create_trigger, hm_after_create_trigger},
	{T_CreateOpClassStmt, hm_before_operator_class, hm_after_operator_class},
	{T_AlterOpFamilyStmt, hm_before_operator_class, hm_after_operator_class},
	{T_DropStmt, hm_before_drop, hm_after_operator_class},
	{T_AlterDomainStmt, hm_before_alter_domain, NULL},
	{T_CreatePublicationStmt, hm_before_publish, hm_after_publish},
	{T_AlterPublicationStmt, hm_before_publish, hm_after_publish},
	{T_AlterObjectSchemaStmt, hm_before_publish, hm_after_publish},
};

static const Handler *
handler_of(Node *statement)
{
	static const Handler none = {T_Invalid};

	for (int i = 0; i < lengthof(handlers); i++)
		if (handlers[i].tag == nodeTag(statement))
			return &handlers[i];
	return &none;
}

/* ddl_command_start: take our options out of the statement, and prepare the tables. */
static void
command_start(Node *statement)
{
	const Handler *handler = handler_of(statement);
	HmDdl *ddl = hm_begin_ddl(statement);

	hm_install_object_hook();
	hm_note_dropped_indexes(ddl);
	if (handler->before != NULL)
		handler->before(ddl);
}

/*
 * ddl_command_end: apply the options, check the tables that the command reached, and bring their
 * storage in line with the new definitions.
 */
static void
command_end(Node *statement)
{
	const Handler *handler = handler_of(statement);
	HmDdl *ddl = hm_find_ddl(statement);
	ListCell *cell;

	if (ddl == NULL)
		return;
	Assert(CurrentMemoryContext == GetMemoryChunkContext(ddl));

	hm_check_side_effects(ddl);
	if (handler->after != NULL)
		handler->after(ddl);
	foreach (cell, ddl->to_check)
		hm_check_table(lfirst_oid(cell));
	hm_follow_row_types(ddl);
	hm_follow_layouts(ddl);
	hm_follow_merge_keys(ddl);
	hm_keep_missing(ddl);
	foreach (cell, ddl->new_partitions)
		hm_move_tombstones_to_partition(lfirst_oid(cell));

	hm_end_ddl(ddl);
	CommandCounterIncrement();
}

/* table_rewrite: record the table in the current command, and move its rows to the heap. */
static void
table_rewrite(void)
{
	HmDdl *ddl = hm_current_ddl();
	Oid relid = DatumGetObjectId(OidFunctionCall0(F_PG_EVENT_TRIGGER_TABLE_REWRITE_OID));

	if (ddl == NULL)
		return;
	hm_ddl_note(ddl, &ddl->rewritten, relid);

	/* The rewrite would keep the rows of a sorted table, but not the marks among them. */
	hm_fold_tables(list_make1_oid(relid), HM_INTO_HEAP);
}

/* The function behind all three event triggers, hudimerge.on_ddl(). */
Datum
hm_ddl_event(PG_FUNCTION_ARGS)
{
	EventTriggerData *event = (EventTriggerData *) fcinfo->context;
	MemoryContext caller;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function can only be called as an event trigger"));

	/* pg_upgrade restores rule constraints as they were, and moves the storage itself. */
	if (IsBinaryUpgrade)
		PG_RETURN_VOID();

	/* The tree is this execution's own, even for a cached plan, so it may be changed. */
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(event->parsetree));
	if (strcmp(event->event, "ddl_command_start") == 0)
		command_start(event->parsetree);
	else if (strcmp(event->event, "ddl_command_end") == 0)
		command_end(event->parsetree);
	else if (strcmp(event->event, "table_rewrite") == 0)
		table_rewrite();
	MemoryContextSwitchTo(caller);
	PG_RETURN_VOID();
}
