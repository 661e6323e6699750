/*
 * spill_file.h
 *	  A temporary file that lasts as long as a memory context, across transactions too.
 *
 * Not a BufFile, which writes as it closes and so cannot be closed after an error.
 */
#ifndef HM_SPILL_FILE_H
#define HM_SPILL_FILE_H

typedef struct HmSpillFile HmSpillFile;

/* The file is closed and removed when 'context' is reset or deleted. */
extern HmSpillFile *hm_spill_file_create(MemoryContext context);

/* Any offset may be written, which can leave a hole. */
extern void hm_spill_file_write(HmSpillFile *file, void *data, int size, off_t offset);

/* What was never written reads as zeroes.  A read that straddles the file's end is an error. */
extern void hm_spill_file_read(HmSpillFile *file, void *data, int size, off_t offset);

#endif
