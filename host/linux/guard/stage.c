#include "linux/guard/stage.h"

#include "policy/names.h"
#include "util/io.h"
#include "util/path.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <time.h>

#define STAGING_PREFIX ".cagestack-staged-"

enum { STALE_SECONDS = 60 };

struct staging_name {
    char text[sizeof STAGING_PREFIX + 16];
};

bool is_staging_path(const char *path)
{
    const char *name = path_last(path);
    char folded[NAME_MAX + 1];

    if (strlen(name) > NAME_MAX)
        return true;
    name_fold(name, folded);
    return strncasecmp(folded, STAGING_PREFIX, strlen(STAGING_PREFIX)) == 0;
}

static int pick_name(struct staging_name *name)
{
    uint64_t number;

    if (getrandom(&number, sizeof number, 0) != sizeof number)
        return -EIO;
    (void)snprintf(name->text, sizeof name->text, STAGING_PREFIX "%016" PRIx64, number);
    return 0;
}

static int settle(const struct staging_name *name, const struct place *to, unsigned flags,
                  int result)
{
    if (result == 0)
        result = or_errno(renameat2(to->directory, name->text, to->directory, to->name, flags));
    /* A rename between two links of one file succeeds and leaves both. */
    (void)unlinkat(to->directory, name->text, 0);
    return result;
}

static int link_as(const struct guard *guard, int object, int directory, const char *name)
{
    if (linkat(guard->own_fds, fd_name(object).text, directory, name, AT_SYMLINK_FOLLOW) == 0)
        return 0;
    return errno == EPERM || errno == EOPNOTSUPP || errno == EMLINK ? -EXDEV : -errno;
}

int stage_object(const struct guard *guard, int object, const struct place *to, unsigned flags)
{
    struct staging_name name;
    int result = link_as(guard, object, to->directory, to->name);

    if (result != -EEXIST || flags == RENAME_NOREPLACE)
        return result;
    if ((result = pick_name(&name)) < 0 ||
        (result = link_as(guard, object, to->directory, name.text)) < 0)
        return result;
    return settle(&name, to, flags, 0);
}

static int fill(int file, const struct buffer *content, mode_t mode)
{
    if (write_all(file, buffer_text(content), content->length) < 0)
        return -errno;
    /* Some file systems have no modes. */
    return fchmod(file, mode) < 0 && errno != EPERM && errno != EOPNOTSUPP ? -errno : 0;
}

/* For a file system that has no nameless files, or no links. */
static int stage_by_name(const struct buffer *content, mode_t mode, const struct place *to,
                         unsigned flags)
{
    struct staging_name name;

    if (pick_name(&name) < 0)
        return -EIO;

    const int file =
        openat(to->directory, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);

    if (file < 0)
        return -errno;

    int result = fill(file, content, mode);

    if (close(file) < 0 && result == 0)
        result = -errno;
    return settle(&name, to, flags, result);
}

/* Removes what a killed guard left. Such a name is never the only one of a user's file. */
static void sweep(int place)
{
    AUTO_CLOSE int fd = openat(place, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSEDIR DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    struct stat status;

    if (directory == NULL)
        return;
    (void)take_fd(&fd);
    for (const struct dirent *entry; (entry = readdir(directory)) != NULL;) {
        if (text_starts_with(entry->d_name, STAGING_PREFIX) &&
            strlen(entry->d_name) == sizeof(struct staging_name) - 1 &&
            fstatat(place, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            time(NULL) - status.st_mtime > STALE_SECONDS)
            (void)unlinkat(place, entry->d_name, 0);
    }
}

int stage_content(const struct guard *guard, const struct buffer *content, mode_t mode,
                  const struct place *to, unsigned flags)
{
    AUTO_CLOSE int file = openat(to->directory, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, S_IRUSR);
    int result = file < 0 ? -EXDEV : fill(file, content, mode);

    sweep(to->directory);
    if (result == 0)
        result = stage_object(guard, file, to, flags);
    return result == -EXDEV ? stage_by_name(content, mode, to, flags) : result;
}
