/*
 * Usage: container docker|ubuntu COMMAND...
 * Runs the command where namespaces are denied as Docker's default filter denies them, or are
 * granted without their capabilities, as on Ubuntu 24.04.
 */
#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *const need_capabilities[] = {
    "mount",   "umount2",    "pivot_root", "fsopen",        "fsconfig",
    "fsmount", "move_mount", "open_tree",  "mount_setattr", NULL,
};
static const char *const denied_by_docker[] = {
    "unshare", "setns",          "pidfd_getfd", "kcmp", "bpf",
    "keyctl",  "io_uring_setup", "close_range", NULL,
};
static const unsigned namespaces[] = {CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWPID,
                                      CLONE_NEWNET,  CLONE_NEWIPC, CLONE_NEWUTS};

static int deny(scmp_filter_ctx filter, const char *const *names)
{
    int result = 0;

    for (; *names != NULL && result == 0; names++)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM),
                                  seccomp_syscall_resolve_name(*names), 0);
    return result;
}

static int deny_namespaces(scmp_filter_ctx filter)
{
    int result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);

    for (size_t i = 0; i < sizeof namespaces / sizeof *namespaces && result == 0; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1,
                                  SCMP_A0(SCMP_CMP_MASKED_EQ, namespaces[i], namespaces[i]));
    return result != 0 ? result : deny(filter, denied_by_docker);
}

int main(int count, char **arguments)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

    if (count < 3 || filter == NULL || deny(filter, need_capabilities) != 0 ||
        (strcmp(arguments[1], "docker") == 0 && deny_namespaces(filter) != 0) ||
        seccomp_load(filter) != 0) {
        (void)fputs("container: cannot load the filter\n", stderr);
        return 1;
    }
    execvp(arguments[2], arguments + 2);
    perror(arguments[2]);
    return 1;
}
