#pragma once

/* getppid() with this argument announces an allocation, which fails if the call does. */
#define ALLOCATION_MARK 0x6d616c6c6f63L
