#include "linux/guard/stage.h"

#include "util/io.h"
#include "util/path.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>

#define STAGING_PREFIX ".cagestack-staged-"

struct staging_name {
    char text[sizeof STAGING_PREFIX + 16];
};

bool is_staging_path(const char *path)
{
    return strncasecmp(path_last(path), STAGING_PREFIX, strlen(STAGING_PREFIX)) == 0;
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

int stage_object(const struct guard *guard, int object, const struct place *to, unsigned flags)
{
    struct staging_name name;

    if (pick_name(&name) < 0)
        return -EIO;
    if (linkat(guard->own_fds, fd_name(object).text, to->directory, name.text, AT_SYMLINK_FOLLOW) <
        0)
        return errno == EPERM || errno == EOPNOTSUPP || errno == EMLINK ? -EXDEV : -errno;
    return settle(&name, to, flags, 0);
}

int stage_content(const struct buffer *content, mode_t mode, const struct place *to, unsigned flags)
{
    struct staging_name name;

    if (pick_name(&name) < 0)
        return -EIO;

    const int file =
        openat(to->directory, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);

    if (file < 0)
        return -errno;

    int result = or_errno(write_all(file, buffer_text(content), content->length));

    /* Some file systems have no modes. */
    if (result == 0 && fchmod(file, mode) < 0 && errno != EPERM && errno != EOPNOTSUPP)
        result = -errno;
    if (close(file) < 0 && result == 0)
        result = -errno;
    return settle(&name, to, flags, result);
}
