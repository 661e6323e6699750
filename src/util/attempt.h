/*
 * attempt.h
 *	  Work that may fail without failing the transaction.
 */
#ifndef HM_ATTEMPT_H
#define HM_ATTEMPT_H

/*
 * Run work(arg) in a subtransaction, and in the current memory context.  Returns NULL, or a copy of
 * the error that rolled it back.  Every error is caught, a query cancel too, so the caller must
 * rethrow any that it does not expect.
 */
extern ErrorData *hm_attempt(void (*work)(void *arg), void *arg);

#endif
