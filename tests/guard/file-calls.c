/*
 * Usage: file-calls SEED EPISODES
 * Makes seeded random file calls in the current directory, and prints each with its result and
 * then the tree that they left. The output must be the same inside and outside a cage.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define ONE_OF(...) ((const long[]){__VA_ARGS__})[below(COUNT_OF(((const long[]){__VA_ARGS__})))]

/* The padding keeps ".." inside the episode's directory. */
enum { CALLS = 250, PADDING = 24, FIRST_FD = 20, FDS = 5, NR_FCHMODAT2 = 452, SET_TIMES = 9999 };

/*
 * d directory, f descriptor, o open flags, m mode, p path, and more as in argument(). Only a path
 * that is followed (P) may end at a link in /proc, since the links themselves are in no grant.
 */
static const struct kind {
    const char *name;
    long number;
    const char *arguments;
    unsigned weight;
} kinds[] = {
    {"openat", SYS_openat, "dPom", 14},
    {"mkdirat", SYS_mkdirat, "dpm", 7},
    {"mknodat", SYS_mknodat, "dpn0", 1},
    {"symlinkat", SYS_symlinkat, "pdp", 4},
    {"linkat", SYS_linkat, "dPdpl", 4},
    {"unlinkat", SYS_unlinkat, "dpu", 3},
    {"renameat2", SYS_renameat2, "dpdpr", 6},
    {"truncate", SYS_truncate, "Ps", 2},
    {"ftruncate", SYS_ftruncate, "fs", 1},
    {"fchmod", SYS_fchmod, "fm", 1},
    {"fchmodat", SYS_fchmodat, "dPm", 1},
    {"fchmodat2", NR_FCHMODAT2, "dpma", 1},
    {"fchown", SYS_fchown, "fUG", 1},
    {"fchownat", SYS_fchownat, "dpUGa", 1},
    {"utimensat", SYS_utimensat, "dpta", 2},
    {"futimens", SYS_utimensat, "f0t0", 1},
    {"setxattr", SYS_setxattr, "PxvsX", 1},
    {"lsetxattr", SYS_lsetxattr, "pxvsX", 1},
    {"fsetxattr", SYS_fsetxattr, "fxvsX", 1},
    {"removexattr", SYS_removexattr, "Px", 1},
    {"lremovexattr", SYS_lremovexattr, "px", 1},
    {"fremovexattr", SYS_fremovexattr, "fx", 1},
    {"bind", SYS_bind, "kAZ", 1},
    {"umask", SYS_umask, "M", 1},
    {"fchdir", SYS_fchdir, "f", 1},
#ifdef SYS_open
    {"open", SYS_open, "Pom", 4},
    {"creat", SYS_creat, "Pm", 2},
    {"mkdir", SYS_mkdir, "pm", 3},
    {"mknod", SYS_mknod, "pn0", 1},
    {"symlink", SYS_symlink, "pp", 2},
    {"link", SYS_link, "pp", 1},
    {"unlink", SYS_unlink, "p", 1},
    {"rmdir", SYS_rmdir, "p", 1},
    {"rename", SYS_rename, "pp", 2},
    {"renameat", SYS_renameat, "dpdp", 1},
    {"chmod", SYS_chmod, "Pm", 1},
    {"chown", SYS_chown, "PUG", 1},
    {"lchown", SYS_lchown, "pUG", 1},
    {"utime", SYS_utime, "PT", 1},
    {"utimes", SYS_utimes, "PT", 1},
    {"futimesat", SYS_futimesat, "dPT", 1},
#endif
};

static uint64_t state;
static char home[PATH_MAX];
static int top_directory;
static int scratch_socket = -1;

static unsigned below(size_t bound)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)((state >> 33) % bound);
}

static void must(int result, const char *what)
{
    if (result < 0) {
        perror(what);
        abort();
    }
}

static const char *random_path(int follows)
{
    static const char *const names[] = {"a", "b", "c", "d", "a", "b", "c", "d", "e", ".", ".."};
    static char paths[2][2 * PATH_MAX];
    static unsigned turn;
    char *path = paths[turn++ % 2];
    const unsigned form = below(40);
    unsigned parts = (unsigned)ONE_OF(1, 1, 1, 1, 1, 2, 2, 3);
    char *end = path;

    *end = '\0';
    if (form == 0) {
        parts = 0;
    } else if (form < 4) {
        end += sprintf(end, "%s", home);
    } else if (form < 8) {
        end += sprintf(end, "%s/%u", form < 6 ? "/proc/self/fd" : "/dev/fd", FIRST_FD + below(FDS));
        parts -= follows ? 1 : 0;
    } else if (form == 8) {
        end += sprintf(end, "/proc/thread-self/cwd");
    }
    for (; parts > 0; parts--) {
        const char *separator = end == path ? "" : below(20) == 0 ? "//" : "/";

        end += sprintf(end, "%s%s", separator, names[below(COUNT_OF(names))]);
    }
    if (form != 0 && below(12) == 0)
        memcpy(end, "/", 2);
    printf(" \"%s\"", form > 0 && form < 4 ? path + strlen(home) : path);
    return path;
}

/* Always with O_NONBLOCK where it may meet a FIFO, since nobody holds the other end. */
static long open_flags(void)
{
    static const int extras[] = {O_EXCL,  O_TRUNC,   O_APPEND, O_NOFOLLOW,
                                 O_DSYNC, O_CLOEXEC, O_NOATIME};
    long flags = ONE_OF(O_RDONLY, O_WRONLY, O_WRONLY, O_RDWR, O_RDWR, O_ACCMODE);

    flags |= ONE_OF(O_CREAT, O_CREAT, O_CREAT, O_CREAT, 0, 0, O_TMPFILE, O_PATH, O_DIRECTORY);
    for (size_t i = 0; i < COUNT_OF(extras); i++)
        flags |= below(5) == 0 ? extras[i] : 0;
    if (below(6) == 0)
        flags = ONE_OF(O_RDONLY | O_DIRECTORY, O_PATH, O_PATH | O_NOFOLLOW);
    return flags | O_NONBLOCK;
}

static long number(char letter)
{
    switch (letter) {
    case 'd':
        return below(4) != 0 ? AT_FDCWD : FIRST_FD + (long)below(FDS + 1);
    case 'f':
        return FIRST_FD + (long)below(FDS + 1);
    case 'o':
        return open_flags();
    case 'm':
        return ONE_OF(0777, 0777, 0777, 0755, 0700, 0666, 0644, 0500, 0444, 0300, 0, 01777, 06755);
    case 'n':
        return ONE_OF(0, S_IFREG, S_IFIFO, S_IFSOCK, S_IFDIR, S_IFLNK) | 0666;
    case 'l':
        return ONE_OF(0, 0, 0, AT_SYMLINK_FOLLOW, AT_SYMLINK_FOLLOW, 1);
    case 'u':
        return ONE_OF(0, 0, 0, AT_REMOVEDIR, AT_REMOVEDIR, 1);
    case 'r':
        return ONE_OF(0, 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE, RENAME_EXCHANGE, 3);
    case 'a':
        return ONE_OF(0, 0, AT_SYMLINK_NOFOLLOW, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH, 1);
    case 's':
        return ONE_OF(0, 1, 3, 7, 7, -1);
    case 'U':
        return ONE_OF(-1, getuid());
    case 'G':
        return ONE_OF(-1, getgid());
    case 'X':
        return ONE_OF(0, 0, 0, XATTR_CREATE, XATTR_REPLACE, 8);
    case 'M':
        return ONE_OF(0, 022, 022, 027, 077, 0222);
    case 'Z':
        return sizeof(struct sockaddr_un);
    default:
        return 0;
    }
}

static long argument(char letter)
{
    static long times[4];
    static struct sockaddr_un address = {AF_UNIX};
    long value;

    switch (letter) {
    case 'p':
    case 'P':
        return (long)random_path(letter == 'P');
    case 'x':
        return ONE_OF((long)"user.one", (long)"user.one", (long)"user.two", (long)"odd", (long)"");
    case 'v':
        return (long)"content";
    case 't':
    case 'T':
        for (size_t i = 0; i < COUNT_OF(times); i++)
            times[i] = letter == 't' && i % 2 == 1 ? ONE_OF(0, 5, 5, UTIME_NOW, UTIME_OMIT, -7)
                                                   : below(SET_TIMES);
        return below(4) == 0 ? 0 : (long)times;
    case 'k':
        (void)close(scratch_socket);
        return scratch_socket = socket(AF_UNIX, SOCK_STREAM, 0);
    case 'A':
        (void)snprintf(address.sun_path, sizeof address.sun_path, "%s",
                       (const char *)ONE_OF((long)"a", (long)"e", (long)"b/e", (long)"c/"));
        return (long)&address;
    default:
        value = number(letter);
        printf(" %c=%#lo", letter, value);
        return value;
    }
}

static const struct kind *random_kind(void)
{
    for (;;) {
        const struct kind *kind = &kinds[below(COUNT_OF(kinds))];

        if (below(14) < kind->weight)
            return kind;
    }
}

static void keep_open(int fd)
{
    const int flags = fcntl(fd, F_GETFL);
    struct stat status;
    struct stat top;

    must(fstat(fd, &status) | fstat(top_directory, &top), "fstat");
    printf(" flags=%#o cloexec=%d", flags & ~O_NOFOLLOW, fcntl(fd, F_GETFD));
    if (S_ISREG(status.st_mode))
        printf(" wrote=%zd", write(fd, "text", 4));
    /* A FIFO is never left with a reader, so that creat() can be told not to wait for one. */
    if (!S_ISFIFO(status.st_mode) && status.st_dev == top.st_dev)
        must(dup2(fd, FIRST_FD + (int)below(FDS)), "dup2");
    (void)close(fd);
}

static void make_call(void)
{
    const struct kind *kind = random_kind();
    const int opens = strncmp(kind->name, "open", 4) == 0 || strcmp(kind->name, "creat") == 0;
    long arguments[6] = {0};
    struct stat status;

    printf("%s", kind->name);
    for (size_t i = 0; kind->arguments[i] != '\0'; i++)
        arguments[i] = argument(kind->arguments[i]);
    if (strcmp(kind->name, "creat") == 0 && arguments[0] != 0 &&
        stat((const char *)arguments[0], &status) == 0 && S_ISFIFO(status.st_mode)) {
        puts(" would wait");
        return;
    }

    const long result = syscall(kind->number, arguments[0], arguments[1], arguments[2],
                                arguments[3], arguments[4], arguments[5]);

    if (result < 0)
        printf(" -> %s", strerror(errno));
    else
        printf(" -> ok %ld", result);
    if (result >= 0 && opens)
        keep_open((int)result);
    putchar('\n');
}

/* Prints the entry and all beneath it, and removes them. */
static void print_tree(const char *name, int depth)
{
    struct stat status;
    struct dirent **entries;
    char text[PATH_MAX] = "";
    char value[16] = "";

    must(lstat(name, &status), name);
    if (!S_ISLNK(status.st_mode))
        must(chmod(name, S_IRWXU), name);
    else
        must((int)readlink(name, text, sizeof text - 1), name);
    printf("%d %s mode=%o links=%ld size=%ld time=%ld xattr=%zd %s\n", depth, name, status.st_mode,
           (long)status.st_nlink, S_ISREG(status.st_mode) ? (long)status.st_size : 0,
           status.st_mtime < SET_TIMES ? (long)status.st_mtime : -1,
           lgetxattr(name, "user.one", value, sizeof value), text);
    if (S_ISDIR(status.st_mode)) {
        const int count = scandir(name, &entries, NULL, alphasort);

        must(count, name);
        must(chdir(name), name);
        for (int i = 0; i < count; i++) {
            if (entries[i]->d_name[0] != '.')
                print_tree(entries[i]->d_name, depth + 1);
            free(entries[i]);
        }
        free(entries);
        must(chdir(".."), "..");
    }
    must(remove(name), name);
}

static void run_episode(void)
{
    (void)umask(022);
    for (int i = 0; i < PADDING; i++) {
        must(mkdir("p", S_IRWXU), "mkdir");
        must(chdir("p"), "chdir");
    }
    must(getcwd(home, sizeof home) != NULL ? 0 : -1, "getcwd");

    const int start = open(".", O_RDONLY | O_DIRECTORY);

    for (int i = 0; i < CALLS; i++) {
        /* Otherwise one chmod or fchdir could make all the later calls fail alike. */
        if (i % 25 == 0)
            must(fchmod(start, S_IRWXU) | fchdir(start), "going back");
        make_call();
    }
    (void)close(start);
    for (int fd = FIRST_FD; fd < FIRST_FD + FDS; fd++)
        (void)close(fd);
    must(fchdir(top_directory), "fchdir");
    print_tree("p", 0);
}

int main(int argc, char **argv)
{
    top_directory = open(".", O_RDONLY | O_DIRECTORY);
    if (argc != 3 || top_directory < 0)
        return 2;
    for (long i = 0; i < strtol(argv[2], NULL, 10); i++) {
        state = strtoull(argv[1], NULL, 10) + (uint64_t)i;
        printf("seed %llu\n", (unsigned long long)state);
        run_episode();
    }
    return 0;
}
