/*
 * convert.c
 *	  hudimerge.convert()
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/objectaddress.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "api/named_table.h"
#include "compat.h"
#include "ddl/convert.h"
#include "rule/options.h"
#include "util/distributed.h"
#include "util/relation.h"

static void
require_owned_table(Oid relid)
{
	char *name = get_rel_name(relid);
	char relkind = get_rel_relkind(relid);

	if (name == NULL)
		return; /* opening it says so */
	if (!hm_owns_relation(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(relkind), name);
	if (relkind != RELKIND_RELATION && relkind != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot convert relation \"%s\"", name),
				errdetail_relkind_not_supported(relkind));
}

static void
refuse_option(List *given, HmOptionId id)
{
	const HmGivenOption *option = hm_given_option(given, id);

	if (option != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" is not an option of a table", option->spelling));
}

PG_FUNCTION_INFO_V1(hm_sql_convert);

Datum
hm_sql_convert(PG_FUNCTION_ARGS)
{
	Oid relid = hm_table_argument(fcinfo);
	List *given;

	if (PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("options must not be null"),
				errhint("Pass '{}' to merge by commit time."));
	PreventCommandIfReadOnly("convert()");
	PreventCommandIfParallelMode("convert()");

	given = hm_options_from_jsonb(PG_GETARG_JSONB_P(1));
	refuse_option(given, HM_OPT_ARRIVAL);
	refuse_option(given, HM_OPT_ON_ERROR);

	/* Check before queuing for the lock, and again in case the owner has changed meanwhile. */
	require_owned_table(relid);
	relation_close(hm_open_named_relation(relid, AccessExclusiveLock), NoLock);
	require_owned_table(relid);
	if (hm_is_distributed(relid))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("convert() cannot be used on distributed table \"%s\"", get_rel_name(relid)),
				errhint("Use alter_table_set_access_method(), and then ALTER TABLE for the rule."));

	hm_convert(relid, given);
	PG_RETURN_VOID();
}
