/*
 * repack.c
 *	  Refusing pg_repack.
 *
 * It copies a table, replays what a row trigger has logged meanwhile, and swaps the files.  The
 * trigger is shown records as they were sent, which are not changes to rows, and the records that
 * are pending would be merged a second time into a copy that has them already.  Creating the
 * trigger is in its first transaction, so an error there leaves everything as it was.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "parser/parse_func.h"

#include "ddl/ddl.h"
#include "ddl/repack.h"
#include "ddl/tables.h"
#include "table/cache.h"

void
hm_before_create_trigger(HmDdl *ddl)
{
	CreateTrigStmt *stmt = castNode(CreateTrigStmt, ddl->statement);
	Oid repack = get_extension_oid("pg_repack", true);
	Oid relid = RangeVarGetRelid(stmt->relation, NoLock, true);
	Relation rel;

	if (!OidIsValid(repack) || !hm_uses_access_method(relid) ||
		getExtensionOfObject(ProcedureRelationId, LookupFuncName(stmt->funcname, 0, NULL, true)) !=
			repack)
		return;

	rel = relation_open(relid, AccessShareLock);
	if (hm_table_has_key(hm_table_get(rel)))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("pg_repack cannot repack hudimerge table \"%s\"", RelationGetRelationName(rel)),
			errdetail("It would replay records as if they were rows, and so change the table."),
			errhint("Use VACUUM FULL or CLUSTER for the table. pg_repack --only-indexes works."));
	relation_close(rel, NoLock);
}
