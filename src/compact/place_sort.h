/*
 * place_sort.h
 *	  Sorting pieces of memory by a place in the base, through temporary files if need be.
 */
#ifndef HM_PLACE_SORT_H
#define HM_PLACE_SORT_H

#include "lib/stringinfo.h"

typedef struct HmPlaceSort HmPlaceSort;

/* It lives in the current memory context. */
extern HmPlaceSort *hm_place_sort_begin(int kilobytes);

/* An empty buffer for the next piece, which is then put under a result of itemptr_encode(). */
extern StringInfo hm_place_sort_buffer(HmPlaceSort *sort);
extern void hm_place_sort_put(HmPlaceSort *sort, int64 place);

/* An aligned copy of the next piece in the current memory context, or NULL. */
extern void *hm_place_sort_next(HmPlaceSort *sort, Size *size);
extern void hm_place_sort_end(HmPlaceSort *sort);

#endif
