#include "linux/namespaces.h"

#include "linux/mounts.h"
#include "linux/process.h"
#include "linux/raw.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static const struct {
    const char *name;
    const char *path;
} kinds[NS_COUNT] = {
    [NS_USER] = {"user", "/proc/self/ns/user"},      [NS_MOUNT] = {"mount", "/proc/self/ns/mnt"},
    [NS_IPC] = {"IPC", "/proc/self/ns/ipc"},         [NS_UTS] = {"UTS", "/proc/self/ns/uts"},
    [NS_NETWORK] = {"network", "/proc/self/ns/net"},
};

/* The scout's functions run beside the caller, on its memory: they make raw calls only. */

static long write_file(const char *path, const char *text)
{
    const long fd = RAW(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CLOEXEC);

    if (fd < 0)
        return fd;

    const long result = RAW(SYS_write, fd, text, strlen(text));

    (void)RAW(SYS_close, fd);
    return result;
}

static long make_user_namespace(struct namespaces *namespaces)
{
    (void)namespaces;
    return RAW(SYS_unshare, CLONE_NEWUSER);
}

static long map_ids(struct namespaces *namespaces)
{
    long result = write_file("/proc/self/uid_map", namespaces->uid_map);

    if (result >= 0)
        result = write_file("/proc/self/setgroups", "deny");
    return result < 0 ? result : write_file("/proc/self/gid_map", namespaces->gid_map);
}

static long make_namespaces(struct namespaces *namespaces)
{
    (void)namespaces;
    return RAW(SYS_unshare, CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS);
}

/* What the host unmounts must not stay busy here. */
static long follow_host_mounts(struct namespaces *namespaces)
{
    (void)namespaces;
    return RAW(SYS_mount, NULL, "/", NULL, MS_REC | MS_SLAVE);
}

static long hold(struct namespaces *namespaces, enum namespace_kind kind)
{
    const long fd = RAW(SYS_openat, AT_FDCWD, kinds[kind].path, O_RDONLY | O_CLOEXEC);

    if (fd >= 0)
        namespaces->fds[kind] = (int)fd;
    return fd;
}

static long hold_namespaces(struct namespaces *namespaces)
{
    long result = 0;

    for (enum namespace_kind kind = NS_USER; kind < NS_NETWORK && result >= 0; kind++)
        result = hold(namespaces, kind);
    return result;
}

static long make_network(struct namespaces *namespaces)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    long result = RAW(SYS_unshare, CLONE_NEWNET);

    if (result < 0)
        return result;

    const long fd = RAW(SYS_socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return fd;
    result = RAW(SYS_ioctl, fd, SIOCSIFFLAGS, &loopback);
    (void)RAW(SYS_close, fd);
    return result < 0 ? result : hold(namespaces, NS_NETWORK);
}

/* As PID 1 of the new namespace. The kernel refuses if the host's /proc is partly covered. */
static int mount_proc(void *result)
{
    const long context = RAW(SYS_fsopen, "proc", FSOPEN_CLOEXEC);
    long outcome = context < 0 ? context : RAW(SYS_fsconfig, context, FSCONFIG_CMD_CREATE);

    if (outcome >= 0)
        outcome = RAW(SYS_fsmount, context, FSMOUNT_CLOEXEC, PROC_ATTRIBUTES);
    if (context >= 0)
        (void)RAW(SYS_close, context);
    *(long *)result = outcome;
    return 0;
}

/* Returns a descriptor of the mount. */
static long try_proc(pid_t *child)
{
    _Alignas(16) char stack[4096];
    long result = -EAGAIN;

    *child = clone(mount_proc, stack + sizeof stack, CLONE_VM | CLONE_FILES | CLONE_VFORK, &result);
    return result;
}

static int scout(void *argument)
{
    static const struct {
        const char *name;
        long (*run)(struct namespaces *);
    } steps[] = {
        {"make a user namespace", make_user_namespace}, {"map the caller's ids", map_ids},
        {"make a mount namespace", make_namespaces},    {"change mounts", follow_host_mounts},
        {"open the namespaces", hold_namespaces},
    };
    struct namespaces *const namespaces = argument;

    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        const long result = steps[i].run(namespaces);

        if (result < 0) {
            namespaces->failed_step = steps[i].name;
            namespaces->cause = (int)-result;
            return 0;
        }
    }

    pid_t child;
    const long network = make_network(namespaces);
    const long proc = try_proc(&child);

    namespaces->network_cause = network < 0 ? (int)-network : 0;
    namespaces->proc_cause = proc < 0 ? (int)-proc : 0;
    namespaces->failed_step = NULL;
    __atomic_store_n(&namespaces->busy, 0, __ATOMIC_RELEASE);
    (void)RAW(SYS_futex, &namespaces->busy, FUTEX_WAKE, 1);
    /* Unmounting is slow, so it comes after the answer. */
    if (proc >= 0)
        (void)RAW(SYS_close, proc);
    if (child > 0)
        (void)RAW(SYS_wait4, child, NULL, __WALL, NULL);
    return 0;
}

void namespaces_init(struct namespaces *namespaces)
{
    *namespaces = (struct namespaces){.failed_step = "finish the probe", .cause = ECANCELED};
    for (size_t i = 0; i < NS_COUNT; i++)
        namespaces->fds[i] = -1;
}

void namespaces_begin(struct namespaces *namespaces)
{
    const int flags =
        CLONE_VM | CLONE_FILES | CLONE_CHILD_CLEARTID | (RAW_KEEPS_ERRNO ? 0 : CLONE_VFORK);
    const unsigned uid = geteuid();
    const unsigned gid = getegid();

    (void)snprintf(namespaces->uid_map, sizeof namespaces->uid_map, "%u %u 1", uid, uid);
    (void)snprintf(namespaces->gid_map, sizeof namespaces->gid_map, "%u %u 1", gid, gid);
    namespaces->busy = 1;
    namespaces->scout = process_clone(scout, namespaces, flags, &namespaces->busy);
    if (namespaces->scout < 0) {
        namespaces->failed_step = "start the probe";
        namespaces->cause = errno;
        namespaces->busy = 0;
    }
}

void namespaces_wait(struct namespaces *namespaces)
{
    while (__atomic_load_n(&namespaces->busy, __ATOMIC_ACQUIRE) != 0)
        (void)RAW(SYS_futex, &namespaces->busy, FUTEX_WAIT, 1);
}

void namespaces_explain(const struct namespaces *namespaces, struct buffer *out)
{
    static const struct {
        const char *setting;
        long value;
        const char *meaning;
    } causes[] = {
        {"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", 1,
         "AppArmor withholds them (kernel.apparmor_restrict_unprivileged_userns); as root, load "
         "the shipped AppArmor profile: apparmor_parser -r /etc/apparmor.d/cagestack"},
        {"/proc/sys/kernel/unprivileged_userns_clone", 0,
         "they are switched off; as root: sysctl kernel.unprivileged_userns_clone=1"},
        {"/proc/sys/user/max_user_namespaces", 0,
         "they are switched off; as root: sysctl user.max_user_namespaces=15000"},
    };

    buffer_printf(out, "cannot %s (%s)", namespaces->failed_step, strerror(namespaces->cause));
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        if (process_read_setting(causes[i].setting) == causes[i].value) {
            buffer_printf(out, ": %s", causes[i].meaning);
            return;
        }
    }
    if (namespaces->cause == ENOSPC)
        buffer_add_text(out, ": a limit in /proc/sys/user has been reached");
    else if (prctl(PR_GET_SECCOMP, 0, 0, 0, 0) > 0)
        buffer_add_text(out, ": a seccomp filter, such as a container's, is in force; it must "
                             "allow clone, unshare, setns and the mount calls");
}

struct spawning {
    int user;
    int flags;
    int (*body)(void *);
    void *argument;
    pid_t child;
    int cause;
};

/* Only a process that is in the user namespace can have a child there, and the caller stays out. */
static int spawn_from_inside(void *argument)
{
    struct spawning *const spawning = argument;

    if (setns(spawning->user, CLONE_NEWUSER) == 0)
        spawning->child = process_clone(spawning->body, spawning->argument, spawning->flags, NULL);
    spawning->cause = errno;
    return 0;
}

pid_t namespaces_spawn(const struct namespaces *namespaces, bool own_pids, int (*body)(void *),
                       void *argument, struct error *error)
{
    struct spawning spawning = {.user = namespaces->fds[NS_USER],
                                .flags = CLONE_PARENT | (own_pids ? CLONE_NEWPID : 0),
                                .body = body,
                                .argument = argument,
                                .child = -1,
                                .cause = ECANCELED};

    if (spawning.user < 0) {
        spawning.child = process_clone(body, argument, 0, NULL);
    } else {
        const pid_t helper =
            process_clone(spawn_from_inside, &spawning, CLONE_VM | CLONE_FILES | CLONE_VFORK, NULL);

        if (helper > 0) {
            process_collect(helper);
            errno = spawning.cause;
        }
    }
    return spawning.child < 0 ? fail_errno(error, "cannot start the cage") : spawning.child;
}

int namespaces_join(const struct namespaces *namespaces, enum namespace_kind first,
                    enum namespace_kind last, struct error *error)
{
    for (enum namespace_kind kind = first; kind <= last; kind++) {
        if (setns(namespaces->fds[kind], 0) < 0)
            return fail_errno(error, "cannot enter the %s namespace", kinds[kind].name);
    }
    return 0;
}

void namespaces_close(struct namespaces *namespaces)
{
    for (size_t i = 0; i < NS_COUNT; i++)
        close_fd(&namespaces->fds[i]);
}

void namespaces_release(struct namespaces *namespaces)
{
    namespaces_wait(namespaces);
    if (namespaces->scout > 0)
        process_collect(namespaces->scout);
    namespaces->scout = 0;
    namespaces_close(namespaces);
}
