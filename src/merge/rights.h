/*
 * rights.h
 *	  The role that a table's merge function runs as.
 */
#ifndef HM_RIGHTS_H
#define HM_RIGHTS_H

/*
 * A role that can do nothing that either of these cannot: one of the two if the other has all its
 * rights, else a stand-in that has only PUBLIC's and no entry in pg_authid.
 */
extern Oid hm_role_with_shared_rights(Oid a, Oid b);

#endif
