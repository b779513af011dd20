#include "resolver.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_THREADS = 64, STACK_SIZE = 1024 * 1024 };

static void *look_up(void *argument)
{
    static const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct lookup *lookup = argument;

    lookup->error = getaddrinfo(lookup->name, NULL, &hints, &lookup->addresses);
    /* The pipe holds more pointers than there are threads. */
    while (write(lookup->finished_pipe, &lookup, sizeof lookup) < 0 && errno == EINTR)
        continue;
    return NULL;
}

static bool start_thread(struct lookup *lookup)
{
    pthread_attr_t attributes;
    pthread_t thread;

    if (pthread_attr_init(&attributes) != 0)
        return false;

    const bool started = pthread_attr_setstacksize(&attributes, STACK_SIZE) == 0 &&
                         pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED) == 0 &&
                         pthread_create(&thread, &attributes, look_up, lookup) == 0;

    (void)pthread_attr_destroy(&attributes);
    return started;
}

static void free_lookup(struct lookup *lookup)
{
    if (lookup->error == 0 && lookup->addresses != NULL)
        freeaddrinfo(lookup->addresses);
    free(lookup);
}

static void finish(struct lookup *lookup)
{
    lookup->done = true;
    if (lookup->task != NULL)
        task_wake(lookup->task);
    else
        free_lookup(lookup);
}

static void start_waiting(struct resolver *resolver)
{
    while (resolver->running < MAX_THREADS && !TAILQ_EMPTY(&resolver->waiting)) {
        struct lookup *lookup = TAILQ_FIRST(&resolver->waiting);
        const bool started = start_thread(lookup);

        if (!started && resolver->running > 0)
            return;
        TAILQ_REMOVE(&resolver->waiting, lookup, in_line);
        lookup->started = true;
        resolver->running += started;
        if (!started) {
            lookup->error = EAI_MEMORY;
            finish(lookup);
        }
    }
}

static void step_resolver(struct task *task)
{
    struct resolver *resolver = (struct resolver *)task;
    struct lookup *lookup;

    while (read(resolver->finished.fd, &lookup, sizeof lookup) == (ssize_t)sizeof lookup) {
        resolver->running--;
        finish(lookup);
    }
    resolver->finished.readable = false;
    start_waiting(resolver);
}

int resolver_open(struct resolver *resolver, struct loop *loop)
{
    int ends[2];

    *resolver = (struct resolver){.finished.fd = -1, .finished_pipe = -1};
    TAILQ_INIT(&resolver->waiting);
    if (pipe(ends) < 0)
        return -1;
    resolver->finished_pipe = ends[1];
    task_start(&resolver->task, loop, step_resolver);
    if (channel_open(&resolver->finished, &resolver->task, ends[0]) < 0)
        return -1;
    resolver->finished.writable = true; /* so that nobody waits for it */
    return set_nonblocking(ends[0]);
}

void resolver_close(struct resolver *resolver)
{
    channel_close(&resolver->finished);
    /* A thread cannot be stopped in a look-up; it keeps the pipe until the process ends. */
    if (resolver->running == 0 && resolver->finished_pipe >= 0)
        (void)close(resolver->finished_pipe);
}

struct lookup *lookup_start(struct resolver *resolver, const char *name, struct task *task)
{
    const size_t size = strlen(name) + 1;
    struct lookup *lookup = calloc(1, sizeof *lookup + size);

    if (lookup == NULL)
        return NULL;
    lookup->task = task;
    lookup->finished_pipe = resolver->finished_pipe;
    memcpy(lookup->name, name, size);
    TAILQ_INSERT_TAIL(&resolver->waiting, lookup, in_line);
    start_waiting(resolver);
    return lookup;
}

void lookup_release(struct resolver *resolver, struct lookup *lookup)
{
    if (lookup == NULL)
        return;
    lookup->task = NULL;
    if (!lookup->started)
        TAILQ_REMOVE(&resolver->waiting, lookup, in_line);
    if (!lookup->started || lookup->done)
        free_lookup(lookup);
}
