/* Looks names up with the system's resolver, on threads, so that none holds up the loop. */
#pragma once

#include "../common/service.h"

#include <netdb.h>

struct lookup {
    bool done;
    int error; /* for gai_strerror() */
    struct addrinfo *addresses;

    struct task *task; /* NULL once it is released */
    bool started;
    TAILQ_ENTRY(lookup) in_line;
    char name[];
};

struct worker_pipes {
    int jobs;
    int finished;
};

struct resolver {
    struct task task;
    struct channel finished;
    int jobs;
    struct worker_pipes worker_pipes;
    size_t threads;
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
