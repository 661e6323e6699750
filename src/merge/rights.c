/*
 * rights.c
 *	  The role that a table's merge function runs as.
 *
 * The owner chooses the function and the writer chooses its input and settings, so neither may
 * gain the other's rights through it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/syscache.h"

#include "merge/rights.h"

/*
 * No role has this OID: initdb gives its roles fixed ones, and CREATE ROLE starts above it.  To the
 * server it is a session whose role was dropped, which owns nothing and is a member of nothing.  It
 * is above the pinned range, so an attempt to make it the owner of something fails.
 */
#define NOBODY ((Oid) (FirstNormalObjectId - 1))

/* The rights that membership does not pass on, as a bit each. */
static int
attributes_of(Oid role)
{
	HeapTuple tuple = SearchSysCache1(AUTHOID, ObjectIdGetDatum(role));
	Form_pg_authid form;
	int attributes;

	if (!HeapTupleIsValid(tuple))
		return 0;
	form = (Form_pg_authid) GETSTRUCT(tuple);
	attributes = form->rolsuper | form->rolcreaterole << 1 | form->rolcreatedb << 2 |
				 form->rolreplication << 3 | form->rolbypassrls << 4;
	ReleaseSysCache(tuple);
	return attributes;
}

/* Does 'role' have both the privileges of 'other' and its role attributes? */
static bool
has_all_rights_of(Oid role, Oid other)
{
	if (role == other || superuser_arg(role))
		return true;
	return has_privs_of_role(role, other) && (attributes_of(other) & ~attributes_of(role)) == 0;
}

Oid
hm_role_with_shared_rights(Oid a, Oid b)
{
	if (has_all_rights_of(a, b))
		return b;
	if (has_all_rights_of(b, a))
		return a;
	if (SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(NOBODY)))
		elog(ERROR, "a role has the reserved OID %u", NOBODY);
	return NOBODY;
}
