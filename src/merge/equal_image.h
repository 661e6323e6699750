/*
 * equal_image.h
 *	  Whether equal keys can be told apart.
 */
#ifndef HM_EQUAL_IMAGE_H
#define HM_EQUAL_IMAGE_H

/* Are equal values of this type always identical? Not so for numeric, where 1.0 equals 1.00. */
extern bool hm_equal_means_identical(Oid type, Oid collation);

#endif
