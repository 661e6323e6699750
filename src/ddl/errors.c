/*
 * errors.c
 *	  The errors that more than one kind of command raises.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "ddl/errors.h"
#include "rule/constraint.h"

void
hm_refuse_options_on_heap(List *defelems, const char *table)
{
	const char *option = hm_first_own_option(defelems);

	if (option != NULL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("option \"%s\" needs a hudimerge table, and \"%s\" is not one", option, table),
			errhint("Create the table with USING hudimerge, or convert it with ALTER TABLE ... "
					"SET ACCESS METHOD hudimerge."));
}

void
hm_refuse_materialized_view(void)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a materialized view cannot use hudimerge"),
			errdetail("It has no primary key and takes no records."),
			errhint("Call hudimerge.precombine() or hudimerge.merge_agg() in its query."));
}

void
hm_refuse_options_on_partition(const char *partition)
{
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("partition \"%s\" cannot have hudimerge options of its own", partition),
			errhint("Set them on the partitioned table, which passes them to every partition."));
}

void
hm_refuse_other_partition(const char *partition, const char *parent)
{
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("partition \"%s\" must be a hudimerge table, because \"%s\" is one", partition,
				   parent),
			errhint("ALTER TABLE ... SET ACCESS METHOD converts a table, or a partitioned table "
					"with all its partitions."));
}

void
hm_refuse_to_touch_rule_constraint(Oid relid)
{
	ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("constraint \"%s\" holds the rule of table \"%s\"", HM_RULE_CONSTRAINT_NAME,
				   get_rel_name(relid)),
			errhint("Change the rule with ALTER TABLE ... SET or RESET."));
}
