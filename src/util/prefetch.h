/*
 * prefetch.h
 *	  Asking the CPU for memory that will be read soon.  Any address may be given.
 */
#ifndef HM_PREFETCH_H
#define HM_PREFETCH_H

#define HM_CACHE_LINE_BYTES 64

#ifdef __GNUC__
#define hm_prefetch(address) __builtin_prefetch(address)
#else
#define hm_prefetch(address) ((void) 0)
#endif

static inline void
hm_prefetch_lines(const void *address, int count)
{
	for (int i = 0; i < count; i++)
		hm_prefetch((const char *) address + (Size) i * HM_CACHE_LINE_BYTES);
}

#endif
