/*
 * commands.c
 *	  The extra command ids of this transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "storage/side_table.h"
#include "table/commands.h"

typedef struct ExtraCommand
{
	CommandId cid;
	CommandId origin;
	bool is_fold;
} ExtraCommand;

/* In order of cid */
static ExtraCommand *extras = NULL;
static int nextras = 0;
static int max_extras = 0;
static int first_reusable = 0;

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
	return nextras > 0 ? bsearch(&cid, extras, nextras, sizeof(ExtraCommand), compare_cid) : NULL;
}

static CommandId
extra_above(CommandId floor, CommandId origin, bool is_fold)
{
	ExtraCommand extra = {.origin = origin, .is_fold = is_fold};

	for (int i = nextras - 1; i >= first_reusable && extras[i].cid > floor; i--)
		if (extras[i].origin == origin && extras[i].is_fold == is_fold)
			return extras[i].cid;

	if (max_extras == 0)
		extras = MemoryContextAlloc(TopTransactionContext, (max_extras = 8) * sizeof(ExtraCommand));
	else if (nextras == max_extras)
	{
		extras = repalloc_huge(extras, sizeof(ExtraCommand) * 2 * max_extras);
		max_extras *= 2;
	}

	/* Count past it too, so that nothing else writes with it. */
	extra.cid = hm_command_above(GetCurrentCommandId(true));
	CommandCounterIncrement();
	extras[nextras++] = extra;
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

	if (written_by == InvalidCommandId || written_by < origin || !hm_is_fold_command(written_by))
		return origin;
	return extra_above(written_by, origin, false);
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
	first_reusable = nextras;
}

void
hm_commands_at_transaction_end(void)
{
	extras = NULL;
	nextras = max_extras = first_reusable = 0;
}
