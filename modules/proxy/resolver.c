#include "resolver.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_THREADS = 64, STACK_SIZE = 1024 * 1024 };

/* The pipes hold more pointers than there are threads, so this never waits. */
static bool pass(int pipe, struct lookup *lookup)
{
    return write(pipe, &lookup, sizeof lookup) == (ssize_t)sizeof lookup;
}

static bool receive(int pipe, struct lookup **lookup)
{
    ssize_t length;

    while ((length = read(pipe, lookup, sizeof *lookup)) < 0 && errno == EINTR)
        continue;
    return length == (ssize_t)sizeof *lookup;
}

static void *work(void *argument)
{
    static const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    const struct worker_pipes pipes = *(struct worker_pipes *)argument;

    free(argument);
    for (struct lookup *lookup; receive(pipes.jobs, &lookup);) {
        lookup->error = getaddrinfo(lookup->name, NULL, &hints, &lookup->addresses);
        if (!pass(pipes.finished, lookup))
            break;
    }
    return NULL;
}

static bool start_thread(const struct resolver *resolver)
{
    struct worker_pipes *pipes = malloc(sizeof *pipes);
    pthread_attr_t attributes;
    pthread_t thread;
    bool started = false;

    if (pipes != NULL && pthread_attr_init(&attributes) == 0) {
        *pipes = resolver->worker_pipes;
        started = pthread_attr_setstacksize(&attributes, STACK_SIZE) == 0 &&
                  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED) == 0 &&
                  pthread_create(&thread, &attributes, work, pipes) == 0;
        (void)pthread_attr_destroy(&attributes);
    }
    if (!started)
        free(pipes);
    return started;
}

static bool hand_over(struct resolver *resolver, struct lookup *lookup)
{
    if (resolver->running == resolver->threads)
        resolver->threads += start_thread(resolver);
    return resolver->running < resolver->threads && pass(resolver->jobs, lookup);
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
        const bool started = hand_over(resolver, lookup);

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

    while (receive(resolver->finished.fd, &lookup)) {
        resolver->running--;
        finish(lookup);
    }
    resolver->finished.readable = false;
    start_waiting(resolver);
}

int resolver_open(struct resolver *resolver, struct loop *loop)
{
    int ends[2];

    *resolver = (struct resolver){.finished.fd = -1, .jobs = -1, .worker_pipes = {-1, -1}};
    TAILQ_INIT(&resolver->waiting);
    if (pipe(ends) < 0)
        return -1;
    resolver->worker_pipes.jobs = ends[0];
    resolver->jobs = ends[1];
    if (pipe(ends) < 0)
        return -1;
    resolver->worker_pipes.finished = ends[1];
    task_start(&resolver->task, loop, step_resolver);
    if (channel_open(&resolver->finished, &resolver->task, ends[0]) < 0)
        return -1;
    resolver->finished.writable = true; /* so that nobody waits for it */
    return set_nonblocking(ends[0]);
}

void resolver_close(struct resolver *resolver)
{
    channel_close(&resolver->finished);
    (void)close(resolver->jobs);
    /* A thread cannot be stopped in a look-up, so it keeps its pipes until the process ends. */
    if (resolver->threads == 0) {
        (void)close(resolver->worker_pipes.jobs);
        (void)close(resolver->worker_pipes.finished);
    }
}

struct lookup *lookup_start(struct resolver *resolver, const char *name, struct task *task)
{
    const size_t size = strlen(name) + 1;
    struct lookup *lookup = calloc(1, sizeof *lookup + size);

    if (lookup == NULL)
        return NULL;
    lookup->task = task;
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
