/*
 * place_sort.h
 *	  Putting pieces of memory in the order of their places in the base, through a temporary file.
 *
 * Each piece is written once and read once.  The order is exact unless the pieces for some stretch
 * of the base outgrow the memory; that stretch is then gone through more than once.
 */
#ifndef HM_PLACE_SORT_H
#define HM_PLACE_SORT_H

#include "storage/block.h"

typedef struct HmPlaceSort HmPlaceSort;

/* It lives in the current memory context.  'expected_bytes' is a guess at all the pieces. */
extern HmPlaceSort *hm_place_sort_begin(BlockNumber nblocks, double expected_bytes, Size memory);

/* Begin a piece, under a result of itemptr_encode(), and then give its bytes in any parts. */
extern void hm_place_sort_put(HmPlaceSort *sort, int64 place, Size size);
extern void hm_place_sort_write(HmPlaceSort *sort, void *part, Size size);

/* The next piece, or NULL.  It is aligned, may be changed, and lasts until the next call. */
extern void *hm_place_sort_next(HmPlaceSort *sort, Size *size);
extern void hm_place_sort_end(HmPlaceSort *sort);

#endif
