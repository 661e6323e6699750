/*
 * xlocale.h
 *	  Stand-in for the header that glibc 2.26 folded into <locale.h>.
 *
 * A PostgreSQL configured against an older glibc, as conda-forge's is, includes it from c.h.  This
 * directory is searched last, so a system that has the real header never gets here.
 */
#include <locale.h>
