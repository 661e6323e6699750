/*
 * references.h
 *	  A transaction's own pending records, when it changes a row that they may refer to.
 *
 * A foreign key's query sees merged rows, and so misses a record that loses.  That record could
 * still come to win, if another transaction deleted its key's row first.  So such a query is
 * preceded by a fold of the transaction's records, and its later ones are merged on write.
 */
#ifndef HM_REFERENCES_H
#define HM_REFERENCES_H

/* Call as a foreign key's query starts, for each table that it has locked.  May wait for rows. */
extern void hm_settle_own_references(Oid relid);

#endif
