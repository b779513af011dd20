/* System calls for a process that shares our memory, and so our errno. They return -errno. */
#pragma once

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__) && !defined(__ILP32__)

#define RAW_KEEPS_ERRNO 1

static inline long raw_call(long number, long a, long b, long c, long d, long e)
{
    register long fourth __asm__("r10") = d;
    register long fifth __asm__("r8") = e;

    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth)
                     : "rcx", "r11", "memory");
    return number;
}

#else

#define RAW_KEEPS_ERRNO 0

static inline long raw_call(long number, long a, long b, long c, long d, long e)
{
    const long result = syscall(number, a, b, c, d, e);

    return result < 0 ? -errno : result;
}

#endif

#define RAW_WITH(number, a, b, c, d, e, ...)                                                       \
    raw_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e))
#define RAW(...) RAW_WITH(__VA_ARGS__, 0, 0, 0, 0, 0, 0)
