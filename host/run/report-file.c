#include "run/report.h"
#include "run/system.h"
#include "util/path.h"
#include "util/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Returns the descriptor that the path stands for, or -1. */
static int named_descriptor(const char *path)
{
    static const char *const directories[] = {"/dev/fd/", "/proc/self/fd/"};
    uint64_t number;

    for (size_t i = 0; i < COUNT_OF(directories); i++) {
        if (text_starts_with(path, directories[i]) &&
            text_to_number(path + strlen(directories[i]), &number) && number <= INT_MAX)
            return (int)number;
    }
    return strcmp(path, "/dev/stdout") == 0 ? 1 : strcmp(path, "/dev/stderr") == 0 ? 2 : -1;
}

static int open_descriptor(struct report_file *file, int fd)
{
    /* One that is close-on-exec is not the caller's but ours. */
    if (fcntl(fd, F_GETFD) != 0 || (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY) {
        errno = EBADF;
        return -1;
    }
    file->stream = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return file->stream;
}

static bool cage_can_write(const char *path, const char *workspace, const struct policy *policy)
{
    for (size_t i = 0; i < policy->grants.count; i++) {
        const struct rule *const grant = policy->grants.items[i];

        if (grant->kind == CAGE_WRITE && path_beneath(path, grant->target))
            return true;
    }
    return path_beneath(path, workspace);
}

/* Follows no link, since the path is canonical unless a parallel run has just changed it. */
static int open_directory(const char *path)
{
    AUTO_FREE char *copy = strdup(path);
    AUTO_CLOSE int at = copy != NULL ? open("/", SEARCH_ONLY | O_CLOEXEC) : -1;
    char *rest = NULL;

    for (const char *name = at >= 0 ? strtok_r(copy, "/", &rest) : NULL; name != NULL && at >= 0;
         name = strtok_r(NULL, "/", &rest)) {
        const int next = openat(at, name, SEARCH_ONLY | O_NOFOLLOW | O_CLOEXEC);

        close_fd(&at);
        at = next;
    }
    return take_fd(&at);
}

static int open_resolved(struct report_file *file, mode_t mode, bool may_be_planted)
{
    const char *const parent = path_parent(&file->arena, file->path);

    if (S_ISDIR(mode)) {
        errno = EISDIR;
        return -1;
    }
    if ((S_ISCHR(mode) || S_ISFIFO(mode)) && !may_be_planted) {
        file->stream = open(file->path, O_WRONLY | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC);
        return file->stream;
    }

    AUTO_CLOSE int directory = parent != NULL ? open_directory(parent) : -1;

    if (directory < 0 || faccessat(directory, ".", W_OK, 0) < 0)
        return -1;
    file->directory = take_fd(&directory);
    return 0;
}

int report_file_open(struct report_file *file, const char *path, const char *workspace,
                     const struct policy *policy, struct error *error)
{
    struct resolver resolver = {.arena = &file->arena};
    struct resolved resolved = {0};
    const int fd = named_descriptor(path);

    file->path = path;
    if (fd >= 0 ? open_descriptor(file, fd) < 0 : resolve_path(&resolver, path, &resolved) < 0)
        return fail_errno(error, "cannot write %s", path);
    if (fd >= 0)
        return 0;
    for (size_t i = 0; i < resolved.links.count; i++) {
        if (cage_can_write(resolved.links.items[i].path, workspace, policy))
            return fail(error,
                        "will not write %s through the symlink %s: "
                        "a repository or an earlier run may have planted it",
                        path, resolved.links.items[i].path);
    }
    file->path = resolved.path;
    if (open_resolved(file, resolved.identity.mode, cage_can_write(file->path, workspace, policy)) <
        0)
        return fail_errno(error, "cannot write %s", path);
    return 0;
}

/* A new file and a rename: whatever is at the name, a link included, is never written through. */
static int replace(struct report_file *file, struct buffer *text)
{
    const char *const draft = arena_printf(&file->arena, ".cagestack-report-%jd-%" PRId64,
                                           (intmax_t)getpid(), clock_wall());
    const int fd = draft != NULL ? openat(file->directory, draft,
                                          O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)
                                 : -1;

    if (fd < 0)
        return -1;

    const int written = buffer_flush(text, fd);

    if (close(fd) == 0 && written == 0 &&
        renameat(file->directory, draft, file->directory, path_last(file->path)) == 0)
        return 0;

    const int cause = errno;

    /* An older report must not pass for this run's. */
    (void)unlinkat(file->directory, draft, 0);
    (void)unlinkat(file->directory, path_last(file->path), 0);
    errno = cause;
    return -1;
}

static bool is_still_in_place(struct report_file *file)
{
    const char *const parent = path_parent(&file->arena, file->path);
    AUTO_CLOSE int directory = parent != NULL ? open_directory(parent) : -1;
    struct stat then, now;

    return directory >= 0 && fstat(file->directory, &then) == 0 && fstat(directory, &now) == 0 &&
           then.st_dev == now.st_dev && then.st_ino == now.st_ino;
}

int report_file_write(struct report_file *file, struct buffer *text, struct error *error)
{
    if (file->directory >= 0 && !is_still_in_place(file))
        return fail(error, "the directory of %s was moved during the run; do not trust that file",
                    file->path);
    if ((file->directory >= 0 && replace(file, text) < 0) ||
        (file->stream >= 0 && buffer_flush(text, file->stream) < 0))
        return fail_errno(error, "cannot write %s", file->path);
    return 0;
}

void report_file_close(struct report_file *file)
{
    close_fd(&file->directory);
    close_fd(&file->stream);
    arena_free(&file->arena);
}
