#include "disk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40, SHORTEST_OBJECT_NAME = 40 };

bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix)
{
    const size_t length = strlen(text), tail = strlen(suffix);

    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

bool is_among(const char *text, const char *const *words, size_t count)
{
    while (count > 0 && strcmp(text, words[count - 1]) != 0)
        count--;
    return count > 0;
}

bool lies_within(const char *path, const char *directory)
{
    const size_t length = strcmp(directory, "/") == 0 ? 0 : strlen(directory);

    return strncmp(path, directory, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash == NULL ? path : slash + 1;
}

const char *parent_of(struct pool *pool, const char *path)
{
    const size_t length = (size_t)(last_name(path) - path);

    return length <= 1 ? "/" : pool_copy(pool, path, length - 1);
}

const char *joined(struct pool *pool, const char *directory, const char *name)
{
    if (name[0] == '/')
        return name;
    return pool_printf(pool, "%s/%s", strcmp(directory, "/") == 0 ? "" : directory, name);
}

/* Applies the first component of *rest to the path, which is "" for the root. */
static bool step(char *path, size_t *length, const char **rest)
{
    const char *name = *rest;
    const size_t size = strcspn(name, "/");
    const bool dots = size <= 2 && strspn(name, ".") == size;

    *rest += size + strspn(name + size, "/");
    if (!dots) {
        path[(*length)++] = '/';
        memcpy(path + *length, name, size);
        *length += size;
    } else if (size == 2) {
        while (*length > 0 && path[--*length] != '/')
            continue;
    }
    path[*length] = '\0';
    return !dots;
}

const char *tidied(struct pool *pool, const char *path)
{
    char *result = pool_alloc(pool, strlen(path) + 2);
    size_t length = 0;

    while (result != NULL && *path != '\0')
        (void)step(result, &length, &path);
    return length == 0 ? "/" : result;
}

bool is_same_for_all(void *context, const char *path, mode_t type)
{
    (void)context;
    (void)type;
    return !lies_within(path, "/proc") && !lies_within(path, "/dev/fd");
}

const char *resolved(struct pool *pool, const char *path, path_visitor *visit, void *context)
{
    char found[PATH_MAX], link[PATH_MAX];
    size_t length = 0;

    for (unsigned links = 0; *path != '\0';) {
        if (length + strcspn(path, "/") + 2 > sizeof found)
            return NULL;
        if (!step(found, &length, &path))
            continue;

        const mode_t type = type_at(found);
        if (visit != NULL && !visit(context, found, type))
            return NULL;
        if (!S_ISLNK(type))
            continue;

        const ssize_t size = readlink(found, link, sizeof link);
        if (size <= 0 || (size_t)size == sizeof link || ++links > MAX_LINKS)
            return NULL;
        path = pool_printf(pool, "%.*s/%s", (int)size, link, path);
        length = link[0] == '/' ? 0 : (size_t)(last_name(found) - found) - 1;
    }
    return length == 0 ? "/" : pool_copy(pool, found, length);
}

mode_t type_at(const char *path)
{
    struct stat status;

    return lstat(path, &status) < 0 ? 0 : status.st_mode & S_IFMT;
}

bool is_absent(void)
{
    return errno == ENOENT || errno == ENOTDIR;
}

bool is_git_directory(struct pool *pool, const char *path)
{
    const mode_t head = type_at(joined(pool, path, "HEAD"));

    if (head == 0 || S_ISDIR(head))
        return false;
    return type_at(joined(pool, path, "commondir")) != 0 ||
           (type_at(joined(pool, path, "objects")) != 0 &&
            type_at(joined(pool, path, "refs")) != 0);
}

bool is_git_head(struct pool *pool, const char *path)
{
    const mode_t type = type_at(path);

    if (!S_ISREG(type))
        return S_ISLNK(type);

    const char *text = read_regular(pool, path, PATH_MAX, NULL);
    return text == NULL || starts_with(text, "ref:") ||
           strspn(text, "0123456789abcdefABCDEF") >= SHORTEST_OBJECT_NAME;
}

const struct dirent *next_entry(DIR *directory)
{
    const struct dirent *entry;

    do {
        errno = 0;
        entry = readdir(directory);
    } while (entry != NULL &&
             (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
    return entry;
}

/* Asks for one byte more than there should be, to notice a file that has grown. */
static const char *read_exactly(struct pool *pool, int fd, size_t size)
{
    char *text = pool_alloc(pool, size + 1);
    size_t done = 0;
    ssize_t got;

    if (text == NULL)
        return NULL;
    do {
        got = read(fd, text + done, size + 1 - done);
        done += got > 0 ? (size_t)got : 0;
    } while (got > 0 ? done < size : got < 0 && errno == EINTR);
    if (got >= 0 && done != size)
        errno = EAGAIN;
    return got >= 0 && done == size ? text : NULL;
}

const char *read_regular(struct pool *pool, const char *path, size_t limit, size_t *length)
{
    /* Another run may replace the file between the look and the open. */
    for (unsigned tries = 0; tries < 8; tries++) {
        struct stat status;

        if (stat(path, &status) < 0)
            return NULL;
        if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size > limit) {
            errno = S_ISREG(status.st_mode) ? EFBIG : EINVAL;
            return NULL;
        }
        const int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (fd < 0)
            return NULL;

        const char *text = read_exactly(pool, fd, (size_t)status.st_size);
        const int cause = errno;
        (void)close(fd);
        errno = cause;
        if (length != NULL)
            *length = (size_t)status.st_size;
        if (text != NULL || cause != EAGAIN)
            return text;
    }
    return NULL;
}

const char *read_failure(void)
{
    return errno == EINVAL ? "it is not a regular file" : strerror(errno);
}
