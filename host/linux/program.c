/* The kernel checks the right to execute on a program's interpreters too. */
#include "linux/confine.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>

/* The kernel's own bounds. */
enum { SCRIPT_LINE_SIZE = 256, MAX_INTERPRETERS = 6 };

static bool read_script_interpreter(int fd, char name[PATH_MAX])
{
    char line[SCRIPT_LINE_SIZE + 1] = "";

    if (pread(fd, line, SCRIPT_LINE_SIZE, 0) < 2 || line[0] != '#' || line[1] != '!')
        return false;

    const char *const start = line + 2 + strspn(line + 2, " \t");
    const size_t length = strcspn(start, " \t\n");

    memcpy(name, start, length);
    name[length] = '\0';
    return true;
}

static bool read_elf_interpreter(int fd, char name[PATH_MAX])
{
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;

    if (pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof segment)
        return false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        if (pread(fd, &segment, sizeof segment, (off_t)(header.e_phoff + i * sizeof segment)) !=
            sizeof segment)
            return false;
        if (segment.p_type != PT_INTERP || segment.p_filesz >= PATH_MAX)
            continue;
        name[segment.p_filesz] = '\0';
        return pread(fd, name, segment.p_filesz, (off_t)segment.p_offset) ==
               (ssize_t)segment.p_filesz;
    }
    return false;
}

int allow_program(const struct layers *layers, const char *program, struct error *error)
{
    char interpreter[PATH_MAX];

    for (unsigned depth = 0; depth <= MAX_INTERPRETERS; depth++) {
        AUTO_CLOSE int fd = open(program, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        struct stat status;

        /* The exec then fails, and says why. */
        if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
            return 0;
        if (layers_allow(layers, fd, false, USE_EXECUTE) < 0)
            return fail_errno(error, "cannot grant %s", program);
        if (!read_script_interpreter(fd, interpreter) && !read_elf_interpreter(fd, interpreter))
            return 0;
        program = interpreter;
    }
    return 0;
}
