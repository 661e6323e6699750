/*
 * part.h
 *	  The parts of runs: a run's records in the order of one of the table's secondary btrees.
 *
 * An item is an index tuple whose TID is the record's place in the run.  A part belongs to one file
 * of one index, so REINDEX outdates it, and compaction then writes the run again.
 */
#ifndef HM_INDEX_PART_H
#define HM_INDEX_PART_H

#include "storage/run_writer.h"
#include "table/table.h"
#include "util/tuning.h"

/* Under a partial rule a delete event can bring back any values, from the key's marks. */
static inline bool
hm_entry_matches_anything(const HmTable *table, const HmEntry *entry)
{
	return (entry->flags & HM_ENTRY_DELETE) && !hm_entry_is_state(entry) &&
		   !hm_rule_picks_a_record(table->rule);
}

static inline bool
hm_entry_has_values(const HmEntry *entry)
{
	return (entry->flags & (HM_ENTRY_DELETE | HM_ENTRY_BARRIER)) == 0;
}

/*
 * A maker of parts for all of the table's secondary btrees, or NULL if it has none.  Its sorts
 * share 'memory_kb'.  With 'give_up', it only notes in each run that it can have no parts.
 */
extern HmPartMaker *hm_part_maker_begin(Relation rel, const HmTable *table, int memory_kb,
										bool give_up);
extern void hm_part_maker_end(HmPartMaker *callbacks);

/* The run's part for an index, or NULL if it has none that can be used. */
extern const HmTree *hm_run_part(const HmRun *run, Relation index);

/* How well a table's indexes can search its runs */
typedef struct HmPartSurvey
{
	List *outdated;	 /* the runs that would gain a part by being written again */
	bool has_others; /* there are indexes, or runs, that no part can serve */
} HmPartSurvey;

extern HmPartSurvey hm_survey_parts(Relation rel, const HmTable *table, HmRun **runs, int nruns);

#endif
