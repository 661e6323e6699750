/*
 * spill_file.c
 *	  Temporary files that belong to a memory context.
 */
#include "postgres.h"

#include "storage/fd.h"
#include "storage/ipc.h"
#include "utils/wait_event.h"

#include "util/spill_file.h"

struct HmSpillFile
{
	File file;
	off_t size;
	MemoryContextCallback on_free;
};

static void
close_file(void *file)
{
	/* At exit, temporary files are closed before the transaction is aborted. */
	if (!proc_exit_inprogress)
		FileClose(((HmSpillFile *) file)->file);
}

HmSpillFile *
hm_spill_file_create(MemoryContext context)
{
	HmSpillFile *file = MemoryContextAllocZero(context, sizeof(HmSpillFile));

	file->file = OpenTemporaryFile(true);
	file->on_free = (MemoryContextCallback){.func = close_file, .arg = file};
	MemoryContextRegisterResetCallback(context, &file->on_free);
	return file;
}

void
hm_spill_file_write(HmSpillFile *file, void *data, int size, off_t offset)
{
	if (FileWrite(file->file, data, size, offset, WAIT_EVENT_BUFFILE_WRITE) != size)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not write to file \"%s\": %m", FilePathName(file->file))));
	file->size = Max(file->size, offset + size);
}

void
hm_spill_file_read(HmSpillFile *file, void *data, int size, off_t offset)
{
	if (offset >= file->size)
		memset(data, 0, size);
	else if (FileRead(file->file, data, size, offset, WAIT_EVENT_BUFFILE_READ) != size)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not read file \"%s\": %m", FilePathName(file->file))));
}
