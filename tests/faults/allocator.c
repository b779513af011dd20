/* Preloaded. It makes each allocation a system call, so that the injector can fail it like one. */
#include "allocation.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

EXPORTED void *malloc(size_t size)
{
    return syscall(SYS_getppid, ALLOCATION_MARK) < 0 ? NULL : __libc_malloc(size);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    return syscall(SYS_getppid, ALLOCATION_MARK) < 0 ? NULL : __libc_calloc(count, size);
}

EXPORTED void *realloc(void *old, size_t size)
{
    return syscall(SYS_getppid, ALLOCATION_MARK) < 0 ? NULL : __libc_realloc(old, size);
}
