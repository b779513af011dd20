/*
 * The cagestack module interface, version 1.
 *
 * A module is a shared object that exports cagestack_module_v1() and links
 * nothing of cagestack's. It states intent as rules; the host enforces them.
 *
 * Structs that cross the boundary start with their size and grow only at the
 * end. Enumerators keep their values. The host refuses a kind, flag or field
 * that it does not know, so a protection is never skipped. Calls return 0, or
 * -1 on failure; a failed host call fails the run even if it is ignored.
 * The host copies what it is given. What it returns lasts for the run.
 */
#ifndef CAGESTACK_MODULE_H
#define CAGESTACK_MODULE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CAGE_ABI_MAJOR 1
#define CAGE_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CAGE_UNLIMITED UINT64_MAX

/* One entry of the stack: a module with its merged options and its state. */
struct cage_instance;

/* Options */

enum cage_option_type {
    CAGE_BOOL = 1,
    CAGE_NUMBER, /* a whole number, or "unlimited" */
    CAGE_SIZE,   /* bytes with an optional K, M, G or T, or "unlimited" */
    CAGE_CHOICE, /* one of .choices; its number is the index */
    CAGE_STRING,
    CAGE_STRINGS,
    CAGE_PATHS, /* absolute, ~/..., or relative to the workspace */
    CAGE_PORTS, /* 1 to 65535 */
};

/* Locks and project approval rest on this, so the unmarked case is the safe one. */
enum cage_effect {
    CAGE_LOOSENS = 0,      /* any new item or changed value may allow more */
    CAGE_TIGHTENS,         /* a new item, true, or a higher value allows less */
    CAGE_LOWER_IS_TIGHTER, /* false, a lower number or an earlier choice allows less */
};

struct cage_option {
    const char *name;
    enum cage_option_type type;
    enum cage_effect effect;
    const char *fallback; /* as written in YAML; NULL for none, and for lists */
    const char *help;
    const char *const *choices; /* ends with NULL */
    /* "MODULE.OPTION=VALUE": also set by a layer that sets this option and not that one. */
    const char *implies;
};

/* Made only by the host, which knows the file and line behind each. */
struct cage_value {
    const char *text;
    uint64_t number; /* for every type but strings and paths */
};

/* Rules */

enum cage_kind {
    /* Denies: any module may add them. The target is a path unless noted. */
    CAGE_HIDE = 1,       /* no reading, changing or connecting */
    CAGE_PROTECT,        /* no changing, making or removing */
    CAGE_PROTECT_NAME,   /* the same for a name pattern, at any depth of a write grant */
    CAGE_DENY_SOCKET,    /* no connecting to sockets at or beneath the path */
    CAGE_DENY_HOST,      /* target: a host entry */
    CAGE_ENV_SECRET,     /* target: a glob, any case; passes only by its exact name */
    CAGE_ENV_DROP,       /* target: a glob; never passes */
    CAGE_DENY_SYSCALL,   /* Linux; target: the call's name; number: errno, 0 for EPERM */
    CAGE_DENY_IOCTL,     /* target: a label; number: the request */
    CAGE_DENY_FCNTL,     /* macOS; target: a label; number: the command */
    CAGE_DENY_SERVICE,   /* macOS; target: a Mach service, or a prefix that ends in * */
    CAGE_DENY_OPERATION, /* macOS; target: a Seatbelt operation */
    CAGE_RESTRICT,       /* target: one of CAGE_NO_* */
    CAGE_LIMIT,          /* target: one of CAGE_LIMIT_*; the lowest number wins */

    /* Neutral: any module may add them. */
    CAGE_WATCH = 64,  /* target: a name pattern whose changes go to the audit phase */
    CAGE_EXCEPT_NAME, /* target: a name pattern freed from this instance's CAGE_HAS_EXCEPTIONS */
    CAGE_LAX_TREE,    /* target: a directory name; frees this instance's CAGE_LAX_OK beneath it */

    /* Grants: only a CAGE_FEATURE may add them. */
    CAGE_READ = 128,     /* read and execute */
    CAGE_WRITE,          /* read, execute and change */
    CAGE_DEVICE,         /* read, write and control a device node */
    CAGE_PRIVATE_DIR,    /* entry: its name; target: where it should appear, or NULL */
    CAGE_LASTING_DIR,    /* entry: its name; kept between runs, one for each workspace */
    CAGE_SEED_FILE,      /* entry: its name; value: its text; in the private ${seeds} */
    CAGE_SOCKET,         /* connect to the Unix socket at the path */
    CAGE_VET,            /* target: a name pattern; vet() judges what CAGE_VETTABLE rules deny */
    CAGE_ENV_PASS,       /* target: a name or a glob */
    CAGE_ENV_SET,        /* target: a name; value: its value */
    CAGE_KEEP_FD,        /* number: a descriptor that the command inherits */
    CAGE_NETWORK,        /* number: enum cage_network; the lowest wins; none without a rule */
    CAGE_ALLOW_HOST,     /* target: a host entry */
    CAGE_LISTEN_INSIDE,  /* entry: its name; number: a port on the cage's loopback, 0 for any */
    CAGE_LISTEN_OUTSIDE, /* the same on the host's loopback */
    CAGE_ALLOW_SERVICE,  /* macOS; target: a Mach service */
    CAGE_ALLOW_PORT,     /* macOS; number: a port on the host's loopback to connect to */
    CAGE_ALLOW_LISTEN,   /* macOS; number: a port to listen on and connect to */
};

#define CAGE_NO_FORK "fork"
#define CAGE_NO_OTHER_PROGRAMS "other-programs"
#define CAGE_NO_OTHER_PROCESSES "other-processes"
#define CAGE_NO_RARE_SOCKETS "rare-sockets"         /* families other than Unix and IP */
#define CAGE_NO_ABSTRACT_SOCKETS "abstract-sockets" /* those bound outside the run */
#define CAGE_NO_UNKNOWN_SYSCALLS "unknown-syscalls"
#define CAGE_NO_SETUID "setuid"
/* No writing through a hard link made before the run. value: exempt directory names, by ':'. */
#define CAGE_NO_LINKED_WRITES "linked-writes"

#define CAGE_LIMIT_CPU "cpu" /* seconds */
#define CAGE_LIMIT_MEMORY "memory"
#define CAGE_LIMIT_PROCESSES "processes"
#define CAGE_LIMIT_FILES "files"
#define CAGE_LIMIT_FILE_SIZE "file-size"
#define CAGE_LIMIT_CORE "core"
#define CAGE_LIMIT_TIMEOUT "timeout" /* seconds */

enum cage_network { CAGE_NET_NONE, CAGE_NET_PROXY, CAGE_NET_HOST };

/* What a path target is relative to. A deny covers every home and each XDG default as well. */
enum cage_base {
    CAGE_AS_WRITTEN = 0, /* absolute, ~/..., or relative to the workspace */
    CAGE_HOME,
    CAGE_CONFIG_HOME,
    CAGE_DATA_HOME,
    CAGE_STATE_HOME,
    CAGE_CACHE_HOME,
    CAGE_RUNTIME_DIR,
};

enum cage_rule_flag {
    CAGE_LINUX_ONLY = 1 << 0,
    CAGE_MACOS_ONLY = 1 << 1,
    CAGE_WITH_PROXY = 1 << 2,        /* holds only in that network mode */
    CAGE_WITH_HOST_NETWORK = 1 << 3, /* likewise; with both flags, in either */
    /* A grant that is left out if absent or unsafe; a lasting directory that may be private. */
    CAGE_OPTIONAL = 1 << 4,
    CAGE_GLOB = 1 << 5,              /* a deny whose last component holds one * */
    CAGE_FOLLOW_ENTRIES = 1 << 6,    /* also covers what the directory's symlinks point to */
    CAGE_BULKY = 1 << 7,             /* too large to scan at the start */
    CAGE_OUTSIDE_WORKSPACE = 1 << 8, /* a deny that is left out inside the workspace */
    CAGE_NOT_DIRECTORY = 1 << 9,     /* a name that is protected unless it is a directory */
    CAGE_MKDIR_OK = 1 << 10,         /* the name itself may be made as an empty directory */
    CAGE_HAS_EXCEPTIONS = 1 << 11,
    CAGE_LAX_OK = 1 << 12,
    CAGE_VETTABLE = 1 << 13,
    CAGE_MATCH_VALUE = 1 << 14, /* CAGE_ENV_SECRET: the glob is for the value */
    /* CAGE_ENV_SET: ${NAME} is the path or port of the directory, seed or listener so named. */
    CAGE_EXPAND = 1 << 15,
    CAGE_YIELDS = 1 << 16, /* a private directory that gives way to a grant that covers it */

    /* A private directory that is of no use elsewhere; a vetted file that is not renamed in. */
    CAGE_IN_PLACE = 1 << 17,
    CAGE_AS_WORKSPACE = 1 << 18, /* a CAGE_WRITE that only reads if the workspace is read-only */
    /* A private directory whose users only write: if it is elsewhere, their calls are led to it. */
    CAGE_REDIRECTED = 1 << 19,
    CAGE_REMOVABLE = 1 << 20, /* a name that may be removed even at the root of a grant */
    CAGE_STEERED = 1 << 21,   /* a grant whose path a variable chose; a site's limits judge it */
};

/*
 * A name pattern is components joined by '/', and covers all beneath a match.
 * A component may hold one '*'. "**" stands for one or more components, of
 * which only the first may be among the ':'-separated names in .value.
 */
struct cage_rule {
    size_t size;
    enum cage_kind kind;
    enum cage_base base;
    uint32_t flags;
    const char *target;
    const char *value;
    uint64_t number;
    const char *entry;              /* its name in a waiver; the target if NULL */
    const char *reason;             /* a few words, shown with a denial */
    const struct cage_value *cause; /* the option value behind it, or NULL */
};

#define CAGE_RULE(...) (&(const struct cage_rule){.size = sizeof(struct cage_rule), __VA_ARGS__})

/* A row of a list, for cage_add_entries(). */
struct cage_entry {
    enum cage_base base;
    const char *target;
    const char *reason;
    uint32_t flags;
};

/* Questions to the sealed policy */

enum cage_op {
    CAGE_OP_READ = 1,
    CAGE_OP_EXEC,
    CAGE_OP_WRITE,  /* change what exists: content or attributes */
    CAGE_OP_CREATE, /* make a name: open, mkdir, mknod, symlink or link */
    CAGE_OP_REMOVE,
    CAGE_OP_MOVE_OUT, /* be the source of a rename */
    CAGE_OP_MOVE_IN,  /* be the destination of a rename */
    CAGE_OP_CONNECT,  /* a Unix socket's path */
    CAGE_OP_DIAL,     /* a host and port */
    CAGE_OP_ENV,
    CAGE_OP_SYSCALL,
};

enum cage_verdict { CAGE_DENIED = 0, CAGE_ALLOWED, CAGE_NEEDS_VET };

struct cage_answer {
    size_t size;
    enum cage_verdict verdict;
    bool private_to_run; /* the path is in a private or lasting directory */
    bool watched;        /* a CAGE_WATCH pattern, or a lifted protection, matches */
    const char *module;  /* of the deciding rule; NULL if nothing grants it */
    const char *entry;
    const char *reason;
    bool lifted; /* a waived or lax protection matches, and the three above are its own */
};

enum cage_host_form { CAGE_HOST_NAME = 1, CAGE_HOST_IPV4, CAGE_HOST_IPV6 };

/* The one spelling of a destination that is both checked and dialled. */
struct cage_endpoint {
    size_t size;
    enum cage_host_form form;
    uint16_t port;
    uint8_t address[16]; /* network order; IPv4 in the first four */
    char text[256];      /* lower case, with no brackets, port or final dot */
};

/* What the phases exchange with the host */

struct cage_proposal {
    size_t size;
    const char *path;
    const char *old_text; /* NULL if the file is new */
    size_t old_length;
    const char *new_text;
    size_t new_length;
};

struct cage_change {
    size_t size;
    enum cage_op op;
    uint32_t type; /* the S_IFMT bits */
    const char *path;
};

struct cage_finding {
    size_t size;
    const char *kind; /* a stable word for programs */
    const char *path;
    const char *detail;
    bool needs_review; /* printed even without a report */
};

struct cage_connection {
    size_t size;
    const char *host;
    uint16_t port;
    bool allowed;
    const char *reason; /* why it was refused or failed, or NULL */
    const char *remedy; /* the flag that would allow it, or NULL */
    uint64_t bytes_sent;
    uint64_t bytes_received;
};

enum cage_platform { CAGE_LINUX = 1, CAGE_MACOS };

struct cage_context {
    size_t size;
    enum cage_platform platform;
    const char *workspace; /* canonical, as is the home */
    const char *home;
    const char *module_dir; /* also holds the modules' helper programs */
    const char *data_dir;   /* $datadir/cagestack */
    const char *site_dir;   /* $sysconfdir/cagestack */
};

#define CAGE_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

struct cage_host {
    size_t size;

    /* In every phase. */
    const struct cage_context *(*context)(struct cage_instance *self);
    /* The index-th value of an option; NULL past the end, or if it has none. */
    const struct cage_value *(*option)(struct cage_instance *self, const char *name, size_t index);
    const char *(*caller_env)(struct cage_instance *self, const char *name);
    void **(*state)(struct cage_instance *self);
    /* Gives the reason for a failed phase or a refused proposal. Returns -1. */
    int (*fail)(struct cage_instance *self, const struct cage_value *cause, const char *format, ...)
        CAGE_PRINTF(3);
    void (*warn)(struct cage_instance *self, const char *format, ...) CAGE_PRINTF(2);
    /* Reads HOST[:PORT]. Returns NULL, or why the text is refused; that does not fail the run. */
    const char *(*parse_endpoint)(struct cage_instance *self, const char *text, size_t length,
                                  uint16_t default_port, struct cage_endpoint *endpoint);

    /* In contribute. */
    int (*add_rule)(struct cage_instance *self, const struct cage_rule *rule);

    /*
     * After contribute. Paths are canonical, and the iterators return false past the end. rule_at
     * gives the rules in force; the number of one for a path is its st_mode, or 0 if it is absent.
     */
    bool (*rule_at)(struct cage_instance *self, size_t index, struct cage_rule *rule);
    int (*decide_path)(struct cage_instance *self, enum cage_op op, const char *path, uint32_t type,
                       struct cage_answer *answer);
    /*
     * With resolved NULL, asks whether the endpoint is allowed. Otherwise asks whether that
     * address, found for an allowed name, may be dialled.
     */
    int (*decide_dial)(struct cage_instance *self, const struct cage_endpoint *endpoint,
                       const struct cage_endpoint *resolved, struct cage_answer *answer);

    /* In serve. The first two return a descriptor. */
    int (*listener)(struct cage_instance *self, const char *name);
    /* An unconnected TCP socket in the cage's network. A failure sets errno and spares the run. */
    int (*inside_socket)(struct cage_instance *self, int family);
    int (*report_connection)(struct cage_instance *self, const struct cage_connection *connection);
    /* Becomes readable when the run is over: report what is open, then return. */
    int (*stop_descriptor)(struct cage_instance *self);

    /* In audit. Without a whole record, walk the write grants for what is newer than the start. */
    bool (*has_change_record)(struct cage_instance *self);
    bool (*change_at)(struct cage_instance *self, size_t index, struct cage_change *change);
    int64_t (*start_time)(struct cage_instance *self); /* nanoseconds since 1970 */

    /* In preflight and audit. */
    int (*add_finding)(struct cage_instance *self, const struct cage_finding *finding);
};

enum cage_class { CAGE_DENY_CLASS = 1, CAGE_FEATURE };

/* Every phase may be NULL. */
struct cage_module {
    size_t size;
    const char *name; /* the NAME of cage_NAME.so */
    const char *summary;
    enum cage_class module_class;
    const struct cage_option *options;
    size_t option_count;
    size_t option_size;

    /* Adds rules. It may read files but changes nothing, since `explain` calls it too. */
    int (*contribute)(const struct cage_host *host, struct cage_instance *self);
    /* Reads the sealed policy, and may refuse the run. */
    int (*preflight)(const struct cage_host *host, struct cage_instance *self);
    /*
     * Runs if the instance has a listener, in a process that can read no user file and
     * execute nothing. The run ends if it returns early.
     */
    int (*serve)(const struct cage_host *host, struct cage_instance *self);
    /* Returns 0 to accept new content for a vetted file. A refusal does not end the run. */
    int (*vet)(const struct cage_host *host, struct cage_instance *self,
               const struct cage_proposal *proposal);
    /* Runs after the last caged process is dead. */
    int (*audit)(const struct cage_host *host, struct cage_instance *self);
    void (*release)(void *state);
};

#define CAGE_OPTIONS(table)                                                                        \
    .options = (table), .option_count = CAGE_COUNT(table), .option_size = sizeof((table)[0])

__attribute__((visibility("default"))) const struct cage_module *cagestack_module_v1(void);

/* Defines the entry point from the descriptor's fields. */
#define CAGE_MODULE(...)                                                                           \
    const struct cage_module *cagestack_module_v1(void)                                            \
    {                                                                                              \
        static const struct cage_module descriptor = {.size = sizeof descriptor, __VA_ARGS__};     \
        return &descriptor;                                                                        \
    }

#ifndef __cplusplus

/* Adds one rule of the kind for each row. */
static inline int cage_add_entries(const struct cage_host *host, struct cage_instance *self,
                                   enum cage_kind kind, const struct cage_entry *entries,
                                   size_t count)
{
    for (const struct cage_entry *row = entries; row < entries + count; row++) {
        if (host->add_rule(self, CAGE_RULE(.kind = kind, .base = row->base, .flags = row->flags,
                                           .target = row->target, .reason = row->reason)) < 0)
            return -1;
    }
    return 0;
}

/* Adds a copy of the model for each value of a list option, with the value as its target. */
static inline int cage_add_option(const struct cage_host *host, struct cage_instance *self,
                                  const char *option, const struct cage_rule *model)
{
    struct cage_rule rule = *model;

    for (size_t i = 0; (rule.cause = host->option(self, option, i)) != NULL; i++) {
        rule.target = rule.cause->text;
        if (host->add_rule(self, &rule) < 0)
            return -1;
    }
    return 0;
}

#else
}
#endif

#endif
