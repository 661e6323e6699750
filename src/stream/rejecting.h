/*
 * rejecting.h
 *	  Applying messages under on_error = reject.
 */
#ifndef HM_STREAM_REJECTING_H
#define HM_STREAM_REJECTING_H

#include "stream/apply.h"

typedef struct HmRejecter HmRejecter;

/* It lives in the current memory context. */
extern HmRejecter *hm_rejecter_create(HmApplier *applier);

/* Take a copy of a message.  Whenever they fill work_mem, each is applied, skipped or rejected. */
extern void hm_rejecter_add(HmRejecter *rejecter, const HmMessage *message);

/* Do that for the rest. */
extern void hm_rejecter_finish(HmRejecter *rejecter);

#endif
