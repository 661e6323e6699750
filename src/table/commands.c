/*
 * commands.c
 *	  The extra command ids of this transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "table/commands.h"
#include "table/xact.h"
#include "util/mvcc.h"

typedef struct ExtraCommand
{
	CommandId cid;
	CommandId origin;
	bool is_fold;
} ExtraCommand;

typedef struct HmExtraCommands
{
	ExtraCommand *items; /* in order of cid */
	int count;
	int capacity;
	int first_reusable; /* the running query's snapshot sees those before it */
} HmExtraCommands;

/* NULL until the transaction has taken an extra id. */
static HmExtraCommands *
current_extras(void)
{
	return hm_current_xact != NULL ? hm_current_xact->commands : NULL;
}

static int
compare_cid(const void *wanted, const void *extra)
{
	CommandId a = *(const CommandId *) wanted;
	CommandId b = ((const ExtraCommand *) extra)->cid;

	return (a > b) - (a < b);
}

static const ExtraCommand *
find_extra(CommandId cid)
{
	const HmExtraCommands *extras = current_extras();

	return extras != NULL
			   ? bsearch(&cid, extras->items, extras->count, sizeof(ExtraCommand), compare_cid)
			   : NULL;
}

static HmExtraCommands *
create_extras(void)
{
	HmExtraCommands *extras =
		MemoryContextAllocZero(TopTransactionContext, sizeof(HmExtraCommands));

	extras->capacity = 8;
	extras->items =
		MemoryContextAlloc(TopTransactionContext, extras->capacity * sizeof(ExtraCommand));
	return hm_xact()->commands = extras;
}

/*
 * A command id above 'floor' that stands for 'origin'.  One statement's rows share an id where they
 * can; otherwise this advances the command counter.
 */
static CommandId
extra_above(CommandId floor, CommandId origin, bool is_fold)
{
	HmExtraCommands *extras = current_extras() != NULL ? current_extras() : create_extras();
	ExtraCommand extra = {.origin = origin, .is_fold = is_fold};

	for (int i = extras->count - 1; i >= extras->first_reusable && extras->items[i].cid > floor;
		 i--)
		if (extras->items[i].origin == origin && extras->items[i].is_fold == is_fold)
			return extras->items[i].cid;

	if (extras->count == extras->capacity)
	{
		extras->items = repalloc_huge(extras->items, sizeof(ExtraCommand) * 2 * extras->capacity);
		extras->capacity *= 2;
	}

	/* Count past it too, so that nothing else writes with it. */
	extra.cid = hm_command_above(GetCurrentCommandId(true));
	CommandCounterIncrement();
	extras->items[extras->count++] = extra;
	return extra.cid;
}

CommandId
hm_fold_command(CommandId origin, HeapTuple version)
{
	CommandId written_by = version != NULL ? hm_own_command(version) : InvalidCommandId;

	return extra_above(written_by != InvalidCommandId ? Max(written_by, origin) : origin, origin,
					   true);
}

bool
hm_is_fold_command(CommandId cid)
{
	const ExtraCommand *extra = find_extra(cid);

	return extra != NULL && extra->is_fold;
}

CommandId
hm_command_for(CommandId origin, HeapTuple version)
{
	CommandId written_by = hm_own_command(version);
	CommandId ended_by;

	if (written_by == InvalidCommandId || written_by < origin || !hm_is_fold_command(written_by))
		return origin;

	/*
	 * A trigger may have replaced the version since the statement locked it.  Heap must report
	 * that, and under a newer id than the trigger's it would find the version invisible instead.
	 */
	ended_by = hm_own_ending_command(version);
	return ended_by != InvalidCommandId ? ended_by : extra_above(written_by, origin, false);
}

CommandId
hm_command_origin(CommandId cid)
{
	const ExtraCommand *extra = find_extra(cid);

	return extra != NULL ? extra->origin : cid;
}

void
hm_commands_at_query_start(void)
{
	HmExtraCommands *extras = current_extras();

	if (extras != NULL)
		extras->first_reusable = extras->count;
}
