/* Preloaded, it ends the process that tries to make namespaces, by the signal in SCOUT_SIGNAL. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((visibility("default"))) int unshare(int flags)
{
    const char *const number = getenv("SCOUT_SIGNAL");
    sigset_t none;

    (void)flags;
    if (number != NULL && sigemptyset(&none) == 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        (void)kill(getpid(), (int)strtol(number, NULL, 10));
    _exit(1);
}
