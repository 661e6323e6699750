/*
 * create_as.h
 *	  Merging the rows of CREATE TABLE AS.
 */
#ifndef HM_DDL_CREATE_AS_H
#define HM_DDL_CREATE_AS_H

typedef struct HmLoadedRows HmLoadedRows;

/*
 * Copy out the rows of a table that CREATE TABLE AS has just filled, and truncate it.  The caller
 * has the table locked, but not open, and has an active snapshot.
 */
extern HmLoadedRows *hm_take_loaded_rows(Oid relid);

/* Insert those rows as records, now that the table has its key, and release their store. */
extern void hm_send_loaded_rows(Oid relid, HmLoadedRows *rows);

#endif
