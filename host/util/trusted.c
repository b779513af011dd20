#include "util/trusted.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#ifdef O_PATH
#define O_WALK O_PATH
#else
#define O_WALK O_RDONLY
#endif

enum { MAX_LINKS = 40 };

struct walk {
    int directory;
    struct buffer shown; /* the path of .directory, for messages */
    int links;
    struct error *error;
};

/* With a umask of 002, a user's files are writable by a group that holds only that user. */
static bool is_own_group(gid_t gid)
{
    const struct passwd *const user = getpwuid(geteuid());
    const struct group *const group = getgrgid(gid);

    if (user == NULL || group == NULL || user->pw_gid != gid ||
        strcmp(user->pw_name, group->gr_name) != 0)
        return false;
    for (char *const *member = group->gr_mem; *member != NULL; member++) {
        if (strcmp(*member, user->pw_name) != 0)
            return false;
    }
    return true;
}

static int check_owner(const struct walk *walk, const char *name, const struct stat *status,
                       bool on_the_way)
{
    const char *const directory = buffer_text(&walk->shown);

    if (status->st_uid != 0 && status->st_uid != geteuid())
        return fail(walk->error, "%s/%s is owned by uid %u, who is neither root nor you", directory,
                    name, (unsigned)status->st_uid);
    if (S_ISLNK(status->st_mode) || (on_the_way && (status->st_mode & S_ISVTX) != 0))
        return 0;
    if ((status->st_mode & S_IWOTH) != 0 ||
        ((status->st_mode & S_IWGRP) != 0 && !is_own_group(status->st_gid)))
        return fail(walk->error, "%s/%s is writable by others; chmod go-w it", directory, name);
    return 0;
}

static int open_checked(const struct walk *walk, const char *name, mode_t type, bool on_the_way)
{
    const int access = on_the_way ? O_WALK : O_RDONLY | O_NONBLOCK | O_NOCTTY;
    AUTO_CLOSE int fd = openat(walk->directory, name, access | O_NOFOLLOW | O_CLOEXEC);
    const char *const shown = *name == '/' ? "" : name;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(walk->error, "cannot open %s/%s", buffer_text(&walk->shown), shown);
    if ((status.st_mode & S_IFMT) != type)
        return fail(walk->error, "%s/%s is not a %s", buffer_text(&walk->shown), shown,
                    type == S_IFDIR ? "directory" : "regular file");
    return check_owner(walk, shown, &status, on_the_way) < 0 ? -1 : take_fd(&fd);
}

static int open_path(struct walk *walk, const char *path, mode_t type, bool on_the_way);

static int open_name(struct walk *walk, const char *name, mode_t type, bool on_the_way)
{
    char target[PATH_MAX];
    struct stat status;

    if (fstatat(walk->directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT
                   ? TRUSTED_ABSENT
                   : fail_errno(walk->error, "cannot open %s/%s", buffer_text(&walk->shown), name);
    if (!S_ISLNK(status.st_mode)) {
        const int fd = open_checked(walk, name, type, on_the_way);

        buffer_printf(&walk->shown, "/%s", name);
        return fd;
    }
    if (check_owner(walk, name, &status, on_the_way) < 0)
        return -1;

    const ssize_t length = readlinkat(walk->directory, name, target, sizeof target);

    if (length <= 0 || (size_t)length == sizeof target || ++walk->links > MAX_LINKS)
        return fail(walk->error, "cannot follow the symlink %s/%s", buffer_text(&walk->shown),
                    name);
    target[length] = '\0';
    return open_path(walk, target, type, on_the_way);
}

static int enter(struct walk *walk, int directory)
{
    if (directory < 0)
        return directory;
    close_fd(&walk->directory);
    walk->directory = directory;
    return 0;
}

static int open_path(struct walk *walk, const char *path, mode_t type, bool on_the_way)
{
    if (*path == '/') {
        buffer_truncate(&walk->shown, 0);
        if (enter(walk, open_checked(walk, "/", S_IFDIR, true)) < 0)
            return -1;
    }
    for (;;) {
        char name[NAME_MAX + 1] = ".";

        path += strspn(path, "/");

        const size_t length = strcspn(path, "/");

        if (length > NAME_MAX)
            return fail(walk->error, "a name in %s is too long", path);
        if (length > 0) {
            memcpy(name, path, length);
            name[length] = '\0';
        }
        path += length;
        if (path[strspn(path, "/")] == '\0')
            return open_name(walk, name, type, on_the_way);

        const int entered = enter(walk, open_name(walk, name, S_IFDIR, true));

        if (entered < 0)
            return entered;
    }
}

static int open_from(struct walk *walk, const char *path, mode_t type)
{
    const int fd = open_path(walk, path, type, false);

    close_fd(&walk->directory);
    buffer_free(&walk->shown);
    return fd;
}

static int open_absolute(const char *path, mode_t type, struct error *error)
{
    if (*path != '/')
        return fail(error, "%s is not an absolute path", path);
    return open_from(&(struct walk){.directory = -1, .error = error}, path, type);
}

int trusted_open_directory(const char *path, struct error *error)
{
    return open_absolute(path, S_IFDIR, error);
}

int trusted_open_file(const char *path, struct error *error)
{
    return open_absolute(path, S_IFREG, error);
}

int trusted_open_in(int directory, const char *directory_path, const char *name,
                    struct error *error)
{
    struct walk walk = {.directory = fcntl(directory, F_DUPFD_CLOEXEC, 0), .error = error};

    if (walk.directory < 0)
        return fail_errno(error, "cannot open %s", directory_path);
    buffer_add_text(&walk.shown, directory_path);
    return open_from(&walk, name, S_IFREG);
}
