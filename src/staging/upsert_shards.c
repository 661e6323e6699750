/*
 * upsert_shards.c
 *	  Locking a batch's rows in a distributed table, where FOR UPDATE reaches only one shard.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "citus/call.h"
#include "citus/outbox.h"
#include "staging/upsert.h"

/* A shard's query.  Each key comes as the text of a text[]. */
static char *
locking_query(const HmUpsert *upsert)
{
	const HmRule *rule = upsert->spec.rule;
	StringInfoData join;
	StringInfoData query;

	initStringInfo(&join);
	for (int i = 0; i < rule->nkeys; i++)
	{
		Oid type = TupleDescAttr(rule->desc, rule->key[i] - 1)->atttypid;
		char *base = format_type_extended(getBaseType(type), -1,
										  FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);

		appendStringInfoString(&join, i == 0 ? "" : " AND ");
		generate_operator_clause(&join,
								 psprintf("t.%s", hm_upsert_column_in_sql(upsert, rule->key[i])),
								 type, lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr,
								 psprintf("(s.k::text[])[%d]::%s", i + 1, base), getBaseType(type));
	}

	initStringInfo(&query);
	appendStringInfoString(&query, "SELECT count(*) FROM (SELECT FROM unnest(%2$L::text[]) "
								   "WITH ORDINALITY s(k, n) JOIN %1$s t ON ");
	for (const char *c = join.data; *c != '\0'; c++)
	{
		if (*c == '%')
			appendStringInfoChar(&query, '%');
		appendStringInfoChar(&query, *c);
	}
	appendStringInfoString(&query, " ORDER BY s.n FOR NO KEY UPDATE OF t) locked");
	return query.data;
}

void
hm_upsert_lock_on_shards(const HmUpsert *upsert)
{
	const HmRule *rule = upsert->spec.rule;
	HmOutbox *outbox = hm_outbox_create(RelationGetRelid(upsert->target), locking_query(upsert));

	for (int k = 0; k < upsert->nkeys; k++)
	{
		Datum distribution_value = (Datum) 0;
		List *key = NIL;

		for (int i = 0; i < rule->nkeys; i++)
		{
			bool isnull;
			Datum value = heap_getattr(upsert->keys[k].key, rule->key[i], rule->desc, &isnull);

			/* Such a record has no row to lock, and its INSERT will fail. */
			if (isnull)
				break;
			if (rule->key[i] == hm_outbox_column(outbox))
				distribution_value = value;
			key = lappend(key, hm_value_as_text(
								   TupleDescAttr(rule->desc, rule->key[i] - 1)->atttypid, value));
		}
		if (list_length(key) == rule->nkeys)
			hm_outbox_add(outbox, distribution_value,
						  hm_value_as_text(TEXTARRAYOID, hm_text_array(key)));
	}
	hm_outbox_flush(outbox);
}
