/*
 * ddl.c
 *	  The event triggers, and the state that a command keeps between them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/event_trigger.h"
#include "fmgr.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "ddl/ddl.h"

PG_FUNCTION_INFO_V1(hm_ddl_event);

/*
 * Commands nest, and one that fails gets no second trigger.  So each leaves the stack when its
 * parse tree is freed, if it has not left before.
 */
typedef struct Command
{
	HmDdl ddl;
	dlist_node link;
	bool on_stack;
	MemoryContextCallback on_free;
} Command;

static dlist_head commands = DLIST_STATIC_INIT(commands);

static void
leave_stack(void *arg)
{
	Command *command = arg;

	if (command->on_stack)
		dlist_delete(&command->link);
	command->on_stack = false;
}

static Command *
enter_stack(Node *statement)
{
	Command *command = palloc0(sizeof(Command));

	command->ddl.statement = statement;
	command->on_free.func = leave_stack;
	command->on_free.arg = command;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &command->on_free);
	dlist_push_head(&commands, &command->link);
	command->on_stack = true;
	return command;
}

/* NULL for the command that created these triggers, which started without them. */
static Command *
find_command(Node *statement)
{
	dlist_iter iter;

	dlist_foreach (iter, &commands)
	{
		Command *command = dlist_container(Command, link, iter.cur);

		if (command->ddl.statement == statement)
			return command;
	}
	return NULL;
}

HmDdl *
hm_current_ddl(void)
{
	return dlist_is_empty(&commands) ? NULL : &dlist_head_element(Command, link, &commands)->ddl;
}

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
	{T_CreateTrigStmt, hm_before_create_trigger, NULL},
	{T_CreateOpClassStmt, hm_before_operator_class, hm_after_operator_class},
	{T_AlterOpFamilyStmt, hm_before_operator_class, hm_after_operator_class},
	{T_DropStmt, hm_before_operator_class, hm_after_operator_class},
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

static void
command_start(Node *statement)
{
	const Handler *handler = handler_of(statement);
	Command *command = enter_stack(statement);

	hm_watch_objects();
	if (handler->before != NULL)
		handler->before(&command->ddl);
}

static void
command_end(Node *statement)
{
	const Handler *handler = handler_of(statement);
	Command *command = find_command(statement);
	ListCell *cell;

	if (command == NULL)
		return;

	hm_check_side_effects(&command->ddl);
	if (handler->after != NULL)
		handler->after(&command->ddl);
	foreach (cell, command->ddl.to_check)
		hm_check_table(lfirst_oid(cell));
	hm_follow_row_types(&command->ddl);
	hm_keep_missing(&command->ddl);
	foreach (cell, command->ddl.new_partitions)
		hm_move_tombstones_to_partition(lfirst_oid(cell));

	leave_stack(command);
	CommandCounterIncrement();
}

static void
table_rewrite(void)
{
	HmDdl *ddl = hm_current_ddl();
	Oid relid = DatumGetObjectId(OidFunctionCall0(F_PG_EVENT_TRIGGER_TABLE_REWRITE_OID));

	if (ddl == NULL)
		return;
	MemoryContextSwitchTo(GetMemoryChunkContext(ddl));
	ddl->rewritten = lappend_oid(ddl->rewritten, relid);
}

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
