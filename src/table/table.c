/*
 * table.c
 *	  Recognizing a hudimerge table, and acting as its owner.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "rule/constraint.h"
#include "table/table.h"
#include "util/setting.h"

TableAmRoutine hm_routine;
void (*hm_compactor_wanted_hook)(Oid relid, bool due) = NULL;

bool
hm_is_table_or_parent(Relation rel)
{
	return hm_is_table(rel) ||
		   (rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE && hm_has_rule_constraint(rel));
}

void
hm_become_owner(Relation rel, HmSavedUser *saved)
{
	GetUserIdAndSecContext(&saved->user, &saved->security_context);
	SetUserIdAndSecContext(rel->rd_rel->relowner,
						   saved->security_context | SECURITY_RESTRICTED_OPERATION);
	saved->guc_level = NewGUCNestLevel();
	hm_set_for_now("search_path", HM_OWNERS_SEARCH_PATH);
}

void
hm_stop_being_owner(const HmSavedUser *saved)
{
	AtEOXact_GUC(false, saved->guc_level);
	SetUserIdAndSecContext(saved->user, saved->security_context);
}
