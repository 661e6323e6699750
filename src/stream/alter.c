/*
 * alter.c
 *	  Adding columns, turning column versions on, and emptying the table.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "stream/alter.h"
#include "table/table.h"
#include "util/relation.h"

#define META_PREFIX "_hoodie_"

static void
run(const char *statement)
{
	int result;

	SPI_connect();
	result = SPI_execute(statement, false, 0);
	if (result < 0)
		elog(ERROR, "could not run \"%s\": %s", statement, SPI_result_code_string(result));
	SPI_finish();
}

static char *
name_in_sql(const HmReplica *replica)
{
	Relation rel = hm_replica_open(replica);
	char *name = hm_relation_in_sql(rel);

	table_close(rel, NoLock);
	return name;
}

static Oid
type_in_schema(HmJson *schema, HmChars name)
{
	for (HmJson *field = hm_field_schemas(schema); field != NULL; field = field->next)
	{
		HmJson *its_name = hm_json_member(field, "field");

		if (its_name != NULL && hm_chars_equal(hm_json_chars(its_name), name))
			return hm_encoding_of_schema(field)->natural_type;
	}
	return InvalidOid;
}

/* The type that the message gives a field, or else one that holds its value as it was sent */
static Oid
type_of_field(const HmChange *change, const HmField *field, int32 *typmod)
{
	static const Oid of_kind[] = {
		[HM_JSON_NULL] = InvalidOid, [HM_JSON_BOOLEAN] = BOOLOID, [HM_JSON_NUMBER] = NUMERICOID,
		[HM_JSON_STRING] = TEXTOID,	 [HM_JSON_ARRAY] = JSONBOID,  [HM_JSON_OBJECT] = JSONBOID};
	Oid type = type_in_schema(change->schema, field->name);

	/* This takes a type's name and nothing else.  The 0 asks every version for an error. */
	*typmod = -1;
	if (field->type_name != NULL)
		parseTypeString(hm_chars_to_cstring(hm_json_chars(field->type_name)), &type, typmod, 0);
	return OidIsValid(type) ? type : of_kind[field->value->kind];
}

bool
hm_has_type(const HmChange *change, const HmField *field)
{
	int32 typmod;

	return OidIsValid(type_of_field(change, field, &typmod));
}

void
hm_add_column(const HmReplica *replica, const HmChange *change, const HmField *field)
{
	char *name = hm_chars_to_cstring(field->name);
	int32 typmod;
	Oid type = type_of_field(change, field, &typmod);

	if (field->name.length == 0 || field->name.length >= NAMEDATALEN)
		ereport(ERROR,
				(errcode(field->name.length == 0 ? ERRCODE_INVALID_NAME : ERRCODE_NAME_TOO_LONG),
				 errmsg("cannot add a column for field \"%s\"", name),
				 errdetail("A column's name has from 1 to %d bytes.", NAMEDATALEN - 1)));
	if (pg_strncasecmp(name, META_PREFIX, strlen(META_PREFIX)) == 0)
		ereport(ERROR,
				(errcode(ERRCODE_RESERVED_NAME),
				 errmsg("cannot add a column for field \"%s\"", name),
				 errdetail("A column whose name begins with \"%s\" can change the table's rule.",
						   META_PREFIX),
				 errhint("Add it with ALTER TABLE.")));

	run(psprintf(
		"ALTER TABLE %s ADD COLUMN %s %s", name_in_sql(replica), quote_identifier(name),
		format_type_extended(type, typmod, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY)));
	ereport(NOTICE, (errmsg("added column \"%s\" of type %s to table \"%s\"", name,
							format_type_with_typemod(type, typmod), replica->name)));
}

void
hm_keep_column_versions(const HmReplica *replica)
{
	char *statement = psprintf("ALTER TABLE %s SET (column_versions = on)", name_in_sql(replica));
	Relation rel = hm_replica_open(replica);
	HmSavedUser saved;

	if (rel->rd_rel->relispartition)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("the message leaves out a value, but partition \"%s\" keeps no column versions",
					replica->name),
			 errhint("Set column_versions = on for the partitioned table.")));
	hm_become_owner(rel, &saved);
	table_close(rel, NoLock);
	run(statement);
	hm_stop_being_owner(&saved);
	ereport(NOTICE,
			(errmsg("table \"%s\" now keeps column versions, as a message leaves out a value",
					replica->name)));
}

void
hm_delete_every_row(const HmReplica *replica)
{
	if (check_enable_rls(replica->relid, InvalidOid, false) == RLS_ENABLED)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("cannot apply a truncate to table \"%s\" under row-level security",
							   replica->name)));
	run(psprintf("DELETE FROM %s%s",
				 get_rel_relkind(replica->relid) == RELKIND_PARTITIONED_TABLE ? "" : "ONLY ",
				 name_in_sql(replica)));
}
