/*
 * equal_image.h
 *	  Whether equal keys can be told apart.
 */
#ifndef HM_EQUAL_IMAGE_H
#define HM_EQUAL_IMAGE_H

/* Can one of two equal values always stand for the other, as 1.0 cannot for 1.00? */
extern bool hm_equal_means_identical(Oid type, Oid collation);

#endif
