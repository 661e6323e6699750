/*
 * returning.h
 *	  Making RETURNING tableoid name the partition that has a global key's row.
 */
#ifndef HM_RETURNING_H
#define HM_RETURNING_H

#include "nodes/execnodes.h"

/*
 * Take over the RETURNING list of 'result', unless that is done already.  Returns where to store
 * the OID that tableoid is to show for the next row.  That lasts as long as 'estate'.
 */
extern Oid *hm_redirect_returning(EState *estate, ResultRelInfo *result);

#endif
