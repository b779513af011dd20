/* Looks names up with the system's resolver, each on a thread, so that none holds up the loop. */
#pragma once

#include "../common/service.h"

#include <netdb.h>

struct lookup {
    bool done;
    int error; /* for gai_strerror() */
    struct addrinfo *addresses;

    struct task *task; /* NULL once it is released */
    bool started;
    int finished_pipe;
    TAILQ_ENTRY(lookup) in_line;
    char name[];
};

struct resolver {
    struct task task;
    struct channel finished;
    int finished_pipe;
    size_t running;
    TAILQ_HEAD(, lookup) waiting;
};

/* Returns -1 with errno on failure. */
int resolver_open(struct resolver *resolver, struct loop *loop);
void resolver_close(struct resolver *resolver);
/* Wakes the task when it is done. NULL means no memory. */
struct lookup *lookup_start(struct resolver *resolver, const char *name, struct task *task);
/* At any time. */
void lookup_release(struct resolver *resolver, struct lookup *lookup);
