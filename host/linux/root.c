#include "linux/root.h"

#include "linux/builder.h"
#include "linux/mounts.h"
#include "util/path.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#define CONSOLE_PATH "/dev/console"

static int fail_to_mount(const struct builder *builder, const char *path)
{
    return fail_errno(builder->error, "cannot mount %s in the cage", path);
}

/* A device stays writable on a read-only mount, but its owner cannot chmod it. */
static unsigned attributes_for(const struct node *node)
{
    const bool writable = node->kind == NODE_WRITE || node->kind == NODE_LASTING;
    const bool devices = node->kind == NODE_DEVICE || S_ISCHR(node->identity.mode);

    return MOUNT_ATTR_NOSUID | (writable ? 0U : MOUNT_ATTR_RDONLY) |
           (devices ? 0U : MOUNT_ATTR_NODEV);
}

/* One rule on the root lets the cage read all that it is shown. */
static int allow(const struct builder *builder, int fd, mode_t type)
{
    const enum use use = node_use(builder->node, builder->platform->policy);

    return use == USE_READ ? 0 : layers_allow(builder->layers, fd, S_ISDIR(type), use);
}

static int attach_host_tree(struct builder *builder, int tree, const char *path, mode_t type)
{
    if (tree < 0 || mount_restrict(tree, attributes_for(builder->node), true) < 0 ||
        builder_attach(builder, tree, path, type) < 0)
        return -1;
    return allow(builder, tree, type);
}

/* It stays writable to the end, for the mount points of what lies beneath it. */
static int attach_unsealed(struct builder *builder, const char *path, mode_t mode)
{
    AUTO_CLOSE int tree = builder_fresh(builder, S_IFDIR | mode);

    if (tree < 0 || builder_attach(builder, tree, path, S_IFDIR) < 0)
        return -1;
    return list_add(builder->platform->policy->arena, &builder->unsealed, path);
}

static int rebuild_directory(void *context, int fd, const char *path, bool holds_cut_directory)
{
    struct builder *const builder = context;

    (void)fd;
    (void)holds_cut_directory;
    if (strcmp(path, "/") != 0 && strcmp(path, builder->node->path) == 0)
        return attach_unsealed(builder, builder->node->path, 0755);
    return builder_make_directory(builder, path);
}

static int rebuild_entry(void *context, int fd, const char *path, mode_t mode)
{
    struct builder *const builder = context;

    if (strcmp(path, PROC_PATH) == 0)
        return 0;
    if (S_ISLNK(mode)) {
        char text[PATH_MAX + 1] = "";

        return readlinkat(fd, "", text, PATH_MAX) < 0 ? -1 : builder_make_link(builder, path, text);
    }

    AUTO_CLOSE int tree = mount_copy(fd, "");

    /* An entry that the host has just removed cannot be mounted, and is not missed. */
    return attach_host_tree(builder, tree, path, mode) < 0 && errno != ENOENT ? -1 : 0;
}

/*
 * A directory that is a mount point anywhere in the namespace cannot be renamed. Pinning it in a
 * buried copy spares the cage the EXDEV that a mount in its own view would bring.
 */
static int pin_directories(struct builder *builder, int source)
{
    const struct node *const node = builder->node;
    AUTO_CLOSE int copy = mount_copy(source, "");

    if (copy < 0 || builder_bury(builder, copy) < 0)
        return fail_to_mount(builder, node->path);
    for (size_t i = node->pins.count; i-- > 0;) {
        AUTO_CLOSE int point = open_exactly(copy, path_below(node->pins.items[i], node->path));

        if (point < 0 && (errno == ENOENT || errno == ENOTDIR))
            continue;

        struct stat status;
        AUTO_CLOSE int pin = point < 0 || fstat(point, &status) < 0
                                 ? -1
                                 : builder_fresh(builder, status.st_mode & S_IFMT);

        if (pin < 0 || mount_attach(pin, point, "") < 0)
            return fail_errno(builder->error, "cannot pin %s", node->pins.items[i]);
    }
    return 0;
}

static int place_grant(struct builder *builder, const struct node *node)
{
    const struct sibling_visitor visitor = {rebuild_directory, rebuild_entry, builder};
    const bool by_entry =
        S_ISDIR(node->identity.mode) && (node->cuts.count > 0 || strcmp(node->path, "/") == 0);
    const bool needs_source = by_entry || node->pins.count > 0;
    AUTO_CLOSE int source =
        needs_source ? open_exactly(AT_FDCWD, node->path) : mount_copy(AT_FDCWD, node->path);

    if (node_verify(node, source, builder->error) < 0 ||
        (node->pins.count > 0 && pin_directories(builder, source) < 0))
        return -1;
    if (by_entry)
        return siblings_visit(node, source, &visitor, builder->error);

    AUTO_CLOSE int tree = needs_source ? mount_copy(source, "") : take_fd(&source);

    if (attach_host_tree(builder, tree, node->path, node->identity.mode) < 0)
        return fail_to_mount(builder, node->path);
    return 0;
}

static int place_lasting(struct builder *builder, const struct node *node)
{
    AUTO_CLOSE int source = own_open_lasting(node->rule, builder->error);

    if (source < 0)
        return -1;

    AUTO_CLOSE int tree = mount_copy(source, "");

    if (attach_host_tree(builder, tree, node->path, S_IFDIR) < 0)
        return fail_to_mount(builder, node->path);
    return 0;
}

static int place_private(struct builder *builder, const struct node *node)
{
    const bool is_shared_outside = (node->identity.mode & S_ISVTX) != 0;
    AUTO_CLOSE int tree = builder_fresh(builder, S_IFDIR | (is_shared_outside ? 01777 : 0700));

    if (tree < 0 || builder_attach(builder, tree, node->path, S_IFDIR) < 0 ||
        allow(builder, tree, S_IFDIR) < 0)
        return fail_to_mount(builder, node->path);
    return 0;
}

static int cover(struct builder *builder, int point, mode_t mode)
{
    AUTO_CLOSE int mask = builder_fresh(builder, mode);

    if (mask < 0 || mount_restrict(mask, MOUNT_ATTR_RDONLY, false) < 0)
        return -1;
    return mount_attach(mask, point, "");
}

static bool holds_node(const struct layout *layout, const struct node *node)
{
    for (size_t i = 0; i < layout->nodes.count; i++) {
        if (layout->nodes.items[i]->parent == node)
            return true;
    }
    return false;
}

/* What was cut out of a read grant is not there, and so needs no mask. */
static int place_mask(struct builder *builder, const struct node *node)
{
    const struct layout *const layout = &builder->platform->layout;
    AUTO_CLOSE int point = builder_open(builder, node->path);
    struct stat status;

    if (point < 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES))
        return 0;
    if (point < 0 || fstat(point, &status) < 0)
        return fail_errno(builder->error, "cannot hide %s", node->path);
    if (node->kind == NODE_FENCE && node->parent->kind == NODE_WRITE)
        return 0;
    if (S_ISDIR(status.st_mode) && holds_node(layout, node)
            ? attach_unsealed(builder, node->path, 0111) < 0
            : cover(builder, point, status.st_mode & S_IFMT) < 0)
        return fail_errno(builder->error, "cannot hide %s", node->path);
    return 0;
}

static int place_protected(struct builder *builder, const struct node *node)
{
    AUTO_CLOSE int point = builder_open(builder, node->path);

    if (node_verify(node, point, builder->error) < 0)
        return -1;

    AUTO_CLOSE int tree = mount_copy(point, "");

    if (tree < 0 || mount_restrict(tree, MOUNT_ATTR_RDONLY, true) < 0 ||
        mount_attach(tree, point, "") < 0)
        return fail_errno(builder->error, "cannot protect %s", node->path);
    return 0;
}

static int place_link(struct builder *builder, const struct node *node)
{
    if (builder_make_link(builder, node->path, node->text) < 0)
        return fail_errno(builder->error, "cannot make the link %s in the cage", node->path);
    return 0;
}

/* Under a grant of /dev, the host's ptmx is in the way of a link. */
static int provide_ptmx(struct builder *builder, int terminals)
{
    if (builder->node->parent == NULL)
        return builder_make_link(builder, "/dev/ptmx", "pts/ptmx");

    AUTO_CLOSE int ptmx = mount_copy(terminals, "ptmx");

    if (ptmx < 0 || builder_attach(builder, ptmx, "/dev/ptmx", S_IFCHR) < 0)
        return -1;
    return layers_allow(builder->layers, ptmx, false, USE_DEVICE);
}

/* The run's terminal is not in the new /dev/pts; ttyname() finds it here. */
static int provide_console(struct builder *builder)
{
    const struct launch *const launch = builder->platform->launch;
    const int terminal = launch->terminal >= 0 ? launch->terminal : launch->stdio[0];
    char name[PATH_MAX];

    if (builder->node->parent != NULL || terminal < 0 ||
        ttyname_r(terminal, name, sizeof name) != 0)
        return 0;

    AUTO_CLOSE int tree = mount_copy(AT_FDCWD, name);

    if (tree < 0 || mount_restrict(tree, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID, false) < 0)
        return -1;
    return builder_attach(builder, tree, CONSOLE_PATH, S_IFCHR);
}

static int place_terminals(struct builder *builder, const struct node *node)
{
    static const char *const options[] = {"ptmxmode", "0666", "mode", "0620", NULL};
    AUTO_CLOSE int tree = mount_new("devpts", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);

    if (tree < 0 || builder_attach(builder, tree, node->path, S_IFDIR) < 0 ||
        layers_allow(builder->layers, tree, true, USE_DEVICE) < 0 ||
        provide_ptmx(builder, tree) < 0 || provide_console(builder) < 0)
        return fail_to_mount(builder, node->path);
    return 0;
}

/* These tell root about the kernel's memory, and ask for no capability. */
static int cover_root_only_files(int proc, int blank)
{
    static const char *const names[] = {"kpagecount", "kpageflags",   "kpagecgroup", "pagetypeinfo",
                                        "slabinfo",   "timer_list",   "vmallocinfo", "allocinfo",
                                        "kmsg",       "sysrq-trigger"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_CLOSE int mask = mount_copy(blank, "");

        if (mask < 0 || mount_restrict(mask, MOUNT_ATTR_RDONLY, false) < 0 ||
            (mount_attach(mask, proc, names[i]) < 0 && errno != ENOENT))
            return -1;
    }
    return 0;
}

static int open_proc(struct builder *builder)
{
    static const char *const no_options[] = {NULL};

    if (builder->platform->needs.pid_namespace)
        return mount_new("proc", no_options, PROC_ATTRIBUTES);

    AUTO_CLOSE int tree = builder->platform->host_proc ? mount_copy(AT_FDCWD, PROC_PATH)
                                                       : builder_fresh(builder, S_IFDIR | 0555);

    return tree < 0 || mount_restrict(tree, PROC_ATTRIBUTES, true) < 0 ? -1 : take_fd(&tree);
}

static int place_proc(struct builder *builder)
{
    const bool is_root = geteuid() == 0;
    AUTO_CLOSE int blank = -1;

    if (is_root && (mknodat(builder->root, "proc/blank", S_IFREG, 0) < 0 ||
                    (blank = builder_open(builder, "/proc/blank")) < 0))
        return fail_to_mount(builder, PROC_PATH);

    AUTO_CLOSE int tree = open_proc(builder);

    builder->node = NULL;
    if (tree < 0 || builder_attach(builder, tree, PROC_PATH, S_IFDIR) < 0 ||
        (is_root && cover_root_only_files(tree, blank) < 0))
        return fail_to_mount(builder, PROC_PATH);
    return 0;
}

static int place_nodes(struct builder *builder)
{
    static int (*const placers[])(struct builder *, const struct node *) = {
        [NODE_HIDE] = place_mask,           [NODE_FENCE] = place_mask,
        [NODE_PRIVATE] = place_private,     [NODE_LASTING] = place_lasting,
        [NODE_WRITE] = place_grant,         [NODE_READ] = place_grant,
        [NODE_DEVICE] = place_grant,        [NODE_SOCKET] = place_grant,
        [NODE_TERMINALS] = place_terminals, [NODE_LINK] = place_link,
        [NODE_PROTECT] = place_protected,   [NODE_HOST_SOCKET] = place_mask,
    };
    const node_list *const nodes = &builder->platform->layout.nodes;

    for (size_t i = 0; i < nodes->count; i++) {
        builder->node = nodes->items[i];
        if (builder->node->kind != NODE_PROC &&
            placers[builder->node->kind](builder, builder->node) < 0)
            return -1;
    }
    return place_proc(builder);
}

/* Making one can make a hidden directory above it, which must exist in time to be masked. */
static int make_lasting_directories(const struct platform *platform, struct error *error)
{
    FOR_EACH_RULE (rule, platform->policy, CAGE_LASTING_DIR) {
        AUTO_CLOSE int fd = own_open_lasting(rule, error);

        if (fd < 0)
            return -1;
    }
    return 0;
}

int root_enter(const struct platform *platform, const struct layers *layers, struct error *error)
{
    struct builder builder = {.platform = platform, .layers = layers, .root = -1, .error = error};
    const mode_t mask = umask(0);
    int result = 0;

    if (builder_begin(&builder) < 0 || layers_allow(layers, builder.root, true, USE_READ) < 0)
        result = fail_errno(error, "cannot make the cage's root");
    else if ((platform->layout.masks.count > 0 && make_lasting_directories(platform, error) < 0) ||
             place_nodes(&builder) < 0)
        result = -1;
    else if (builder_finish(&builder) < 0)
        result = fail_errno(error, "cannot enter the cage's root");
    close_fd(&builder.root);
    (void)umask(mask);
    return result;
}

int root_check_masks(const struct layout *layout, struct error *error)
{
    struct stat root;

    if (layout->masks.count > 0 && stat("/", &root) < 0)
        return fail_errno(error, "cannot examine the cage's root");
    for (size_t i = 0; i < layout->masks.count; i++) {
        const char *const path = layout->masks.items[i]->path;
        struct stat status;
        const int cause = lstat(path, &status) == 0 ? 0 : errno;

        /* The command may still stand inside a directory that it has closed to us. */
        if (cause == EACCES && !layout->masks.items[i]->out_of_reach)
            return fail(error,
                        "a directory above the hidden path %s is closed to its owner, so its mask "
                        "cannot be watched; the run is ended",
                        path);
        if (cause == 0 && status.st_dev != root.st_dev)
            return fail(error,
                        "the hidden path %s was made or replaced during the run, so its mask no "
                        "longer covers it; the run is ended",
                        path);
    }
    return 0;
}
