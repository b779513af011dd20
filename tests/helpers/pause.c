/* Preloaded, it stops cagestack between planning and building the cage, when it makes channels. */
#include <signal.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static pid_t supervisor;

static __attribute__((constructor)) void note_supervisor(void)
{
    supervisor = getpid();
}

__attribute__((visibility("default"))) int socketpair(int domain, int type, int protocol,
                                                      int ends[2])
{
    static bool paused;

    if (!paused && getpid() == supervisor) {
        paused = true;
        (void)raise(SIGSTOP);
    }
    return (int)syscall(SYS_socketpair, domain, type, protocol, ends);
}
