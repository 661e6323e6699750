/*
 * delete_event.h
 *	  What delete_event() shares with the other senders of delete events.
 */
#ifndef HM_DELETE_EVENT_H
#define HM_DELETE_EVENT_H

#include "utils/relcache.h"

#include "rule/types.h"

/* Raise an error unless the user, who has INSERT or DELETE, may send the table delete events. */
extern void hm_check_delete_rights(Relation rel, const HmRule *rule);

/* Open and lock the partition to send a delete event to, for a table whose key is global. */
extern Relation hm_open_leaf_for_deletes(Relation rel);

#endif
