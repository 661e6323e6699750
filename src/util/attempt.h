/*
 * attempt.h
 *	  Work that may fail without failing the transaction.
 */
#ifndef HM_ATTEMPT_H
#define HM_ATTEMPT_H

/*
 * Run it in a subtransaction, and in the current memory context.  Returns the error that rolled it
 * back, or NULL.  The caller must throw again any error that it does not expect, as a cancel is.
 */
extern ErrorData *hm_attempt(void (*work)(void *arg), void *arg);

#endif
