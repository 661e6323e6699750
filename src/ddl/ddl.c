/*
 * ddl.c
 *	  The stack of DDL commands that are under way.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "utils/memutils.h"

#include "ddl/ddl.h"

/*
 * An entry of the stack.  A command that fails never reaches ddl_command_end, so a reset callback
 * on its parse tree's memory context also takes the entry off.
 */
typedef struct Command
{
	HmDdl ddl; /* must be first: callers ask for the memory context of this pointer */
	dlist_node link;
	bool on_stack;
	MemoryContextCallback on_free;
} Command;

/* Innermost first.  Entries are removed only by leave_stack(). */
static dlist_head commands = DLIST_STATIC_INIT(commands);

/* Unlink a Command, unless that has been done.  Also serves as its reset callback. */
static void
leave_stack(void *arg)
{
	Command *command = arg;

	if (command->on_stack)
		dlist_delete(&command->link);
	command->on_stack = false;
}

HmDdl *
hm_begin_ddl(Node *statement)
{
	Command *command = palloc0(sizeof(Command));

	Assert(CurrentMemoryContext == GetMemoryChunkContext(statement));

	command->ddl.statement = statement;
	command->on_free.func = leave_stack;
	command->on_free.arg = command;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &command->on_free);
	dlist_push_head(&commands, &command->link);
	command->on_stack = true;
	return &command->ddl;
}

void
hm_end_ddl(HmDdl *ddl)
{
	Command *command = (Command *) ddl;

	Assert(command->on_stack);
	leave_stack(command);
}

HmDdl *
hm_find_ddl(Node *statement)
{
	dlist_iter iter;

	dlist_foreach (iter, &commands)
	{
		Command *command = dlist_container(Command, link, iter.cur);

		if (command->ddl.statement == statement)
			return &command->ddl;
	}
	return NULL;
}

HmDdl *
hm_current_ddl(void)
{
	return dlist_is_empty(&commands) ? NULL : &dlist_head_element(Command, link, &commands)->ddl;
}

void
hm_ddl_note(HmDdl *ddl, List **list, Oid object)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(ddl));

	*list = list_append_unique_oid(*list, object);
	MemoryContextSwitchTo(caller);
}
