/*
 * gaps.c
 *	  Changes of key, NULLs that may be placeholders, and gaps in domains.
 *
 * Any other value that a message leaves out is the merge kernel's business, in whatever order the
 * messages come.  These cases read the table, so they alone depend on that order.
 */
#include "postgres.h"

#include "rule/columns.h"
#include "stream/gaps.h"

/* The first of the record's doubtful NULLs that would replace a large value, or -1 */
static int
find_doubt(const HmChangeRow *record, const HmChangeRow *stored)
{
	int attnum = -1;

	while (stored != NULL && (attnum = bms_next_member(record->doubtful, attnum)) >= 0)
		if (!stored->nulls[attnum - 1] && hm_may_be_toasted(stored->values[attnum - 1]))
			return attnum;
	return -1;
}

void
hm_check_doubtful(HmFeed *feed, const HmChangeRow *record, const HmChangeRow *key)
{
	int attnum;

	/* Most often the key's row from before this command settles it. */
	if (!feed->sent_large_array && find_doubt(record, hm_feed_look_back(feed, key).row) < 0)
		return;
	attnum = find_doubt(record, hm_feed_look_up(feed, key).row);
	if (attnum >= 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("cannot tell whether field \"%s\" is null or unchanged",
						hm_column_name(feed->replica->desc, (AttrNumber) attnum)),
				 errdetail("Debezium sends null for a large array of this type that an update has "
						   "not changed."),
				 errhint("Give the source REPLICA IDENTITY FULL, or give the option "
						 "\"on_null_array\".")));
}

static bool
is_known(HmStoredKey stored)
{
	return stored.row != NULL || stored.is_past_change;
}

void
hm_check_gaps_in_domains(HmFeed *feed, const HmChangeRow *record)
{
	int attnum = -1;

	while ((attnum = bms_next_member(record->missing, attnum)) >= 0)
		if (hm_replica_needs_value(feed->replica, (AttrNumber) attnum) &&
			!is_known(hm_feed_look_up(feed, record)))
			hm_value_check_domain(feed->replica->columns[attnum - 1].type, (Datum) 0, true);
}

/* Give a record under a new key the values that it lacks and the old key's row has. */
static void
carry_over(const HmReplica *replica, HmChangeRow *record, const HmChangeRow *old)
{
	Bitmapset *wanted =
		bms_union(bms_intersect(record->missing, replica->versioned), record->withheld);
	int attnum = -1;

	while ((attnum = bms_next_member(wanted, attnum)) >= 0)
	{
		Datum value = old->values[attnum - 1];

		/* With wal2json, a value that the old row never had may be of a column of our own. */
		if (bms_is_member(attnum, old->missing))
		{
			if (replica->options->format == HM_FORMAT_WAL2JSON)
				record->withheld = bms_del_member(record->withheld, attnum);
			continue;
		}

		/* Deleting the old row also deletes what its TOAST pointers lead to. */
		if (!old->nulls[attnum - 1] && TupleDescAttr(replica->desc, attnum - 1)->attlen == -1)
			value = PointerGetDatum(PG_DETOAST_DATUM(value));
		record->values[attnum - 1] = value;
		record->nulls[attnum - 1] = old->nulls[attnum - 1];
		record->missing = bms_del_member(record->missing, attnum);
		record->withheld = bms_del_member(record->withheld, attnum);
		record->has_large_array |= replica->columns[attnum - 1].null_may_be_placeholder;
	}
}

bool
hm_complete_moved(HmFeed *feed, HmChangeRow *record, const HmChangeRow *old_key)
{
	const HmReplica *replica = feed->replica;
	const HmChangeRow *old = NULL;

	if (bms_is_empty(record->withheld) && !bms_overlap(record->missing, replica->versioned))
		return true;
	if (old_key != NULL)
		old = hm_feed_look_up(feed, old_key).row;
	if (old != NULL)
		carry_over(replica, record, old);
	if (bms_is_empty(record->withheld))
		return true;

	if (!hm_feed_look_up(feed, record).is_past_change)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_EXCEPTION),
				 errmsg("the message changes a key and leaves out field \"%s\", whose value under "
						"the old key is not there",
						hm_column_name(replica->desc,
									   (AttrNumber) bms_next_member(record->withheld, -1))),
				 old_key != NULL
					 ? errhint("Apply the old key's earlier messages first.")
					 : errhint("Apply this insert directly after the delete of the old key, and in "
							   "the same call.")));
	return hm_rule_is_partial(replica->rule);
}
