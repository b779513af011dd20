/* The loop and the relay without epoll and splice. */
#define PORTABLE_RELAY 1

#include "../../modules/common/loop.c"  /* NOLINT(bugprone-suspicious-include) */
#include "../../modules/common/relay.c" /* NOLINT(bugprone-suspicious-include) */
