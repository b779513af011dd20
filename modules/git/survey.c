/* Reads configuration as git would, and collects the paths that it makes git run or obey. */
#include "git.h"

#include <errno.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_INCLUDE_DEPTH = 10,
    MAX_FILES = 32768,
    MAX_ENTRIES = 200000,
    MAX_PATHS = 4096,
    MAX_MODULE_DEPTH = 32
};

#define RUNS_HOOKS "git runs these hooks"
#define NAMES_PROGRAMS "git config can name programs to run"

static const struct handoff obeyed[] = {
    {"config", "config", NAMES_PROGRAMS, CAGE_VETTABLE},
    {"config.worktree", "config", NAMES_PROGRAMS, CAGE_VETTABLE},
    {"hooks", "hooks", RUNS_HOOKS, CAGE_FOLLOW_ENTRIES},
    {"commondir", "commondir", "it tells git where its config is"},
    {"remotes", "remotes", "git reads remotes from here"},
    {"branches", "remotes", "git reads remotes from here"},
};

static const char *const hook_names[] = {
    "applypatch-msg",     "commit-msg",       "post-applypatch",
    "post-checkout",      "post-commit",      "post-index-change",
    "post-merge",         "post-receive",     "post-rewrite",
    "post-update",        "pre-applypatch",   "pre-auto-gc",
    "pre-commit",         "pre-merge-commit", "pre-push",
    "pre-rebase",         "pre-receive",      "prepare-commit-msg",
    "proc-receive",       "push-to-checkout", "reference-transaction",
    "sendemail-validate", "update",
};

int survey_fail(struct survey *survey, const char *path, const char *why)
{
    survey->problem = pool_printf(survey->pool, "cannot safely read %s: %s", path, why);
    return -1;
}

void survey_note(struct survey *survey, struct handoff handoff)
{
    /* /dev/null is the usual way to switch hooks or a file off. */
    if (handoff.path == NULL || strcmp(handoff.path, "/dev/null") == 0)
        return;
    for (size_t i = 0; i < survey->handoffs.count; i++) {
        if (strcmp(survey->handoffs.items[i].path, handoff.path) == 0)
            return;
    }
    POOL_APPEND(survey->pool, &survey->handoffs, handoff);
}

const char *survey_expand(struct survey *survey, const char *base, const char *path)
{
    if (path != NULL && starts_with(path, ":(optional)"))
        path += strlen(":(optional)");
    if (path == NULL || path[0] == '\0' || starts_with(path, "%(prefix)/"))
        return NULL;
    if (path[0] != '~')
        return base == NULL && path[0] != '/' ? NULL : joined(survey->pool, base, path);

    const size_t length = strcspn(path, "/");
    const char *home = survey->git->context->home;
    if (length > 1) {
        const struct passwd *account = getpwnam(pool_copy(survey->pool, path + 1, length - 1));

        if (account == NULL)
            return NULL;
        home = account->pw_dir;
    }
    return pool_printf(survey->pool, "%s%s", home, path + length);
}

const char *survey_included(struct survey *survey, const struct setting *setting)
{
    if (!setting_is(setting, "include.path") && !setting_is(setting, "includeif.*.path"))
        return NULL;
    return survey_expand(survey, parent_of(survey->pool, setting->file), setting->value);
}

/* Conditions are not looked at: the cage can change the branch or add a remote to meet one. */
static int read_config(struct survey *survey, const char *file, unsigned depth,
                       struct settings *into)
{
    struct settings own = {0};
    size_t length;

    if (strcmp(file, "/dev/null") == 0)
        return 0;
    const char *text = read_regular(survey->pool, file, CONFIG_MAX_SIZE, &length);
    if (text == NULL)
        return is_absent() ? 0 : survey_fail(survey, file, read_failure());
    survey->files_read += 1 + (unsigned)(length / 1024);
    if (depth > MAX_INCLUDE_DEPTH || survey->files_read > MAX_FILES)
        return survey_fail(survey, file, "too much is included, or a file includes itself");

    const char *wrong = config_parse(survey->pool, file, text, length, &own);
    if (wrong != NULL)
        return survey_fail(survey, file, wrong);
    for (size_t i = 0; i < own.count; i++) {
        const char *included = survey_included(survey, &own.items[i]);

        if (into->count >= CONFIG_MAX_SETTINGS || survey->handoffs.count > MAX_PATHS)
            return survey_fail(survey, file, "it holds too many settings");
        own.items[i].depth = depth;
        POOL_APPEND(survey->pool, into, own.items[i]);
        survey_note(survey, (struct handoff){included, "include", "git config includes it"});
        if (included != NULL && read_config(survey, included, depth + 1, into) < 0)
            return -1;
    }
    return 0;
}

int survey_config(struct survey *survey, const char *file, struct settings *into)
{
    return read_config(survey, file, 0, into);
}

void survey_git_directory(struct survey *survey, const char *directory)
{
    for (size_t i = 0; i < CAGE_COUNT(obeyed); i++) {
        struct handoff handoff = obeyed[i];

        handoff.path = joined(survey->pool, directory, handoff.path);
        survey_note(survey, handoff);
    }
}

static void note_hooks(struct survey *survey, const char *base, const char *value)
{
    const char *path = survey_expand(survey, base, value);
    struct handoff handoff = {path, "core.hooksPath", RUNS_HOOKS, CAGE_FOLLOW_ENTRIES};

    if (path == NULL)
        return;
    /* Protecting all of a directory that holds the work would leave nothing to work on. */
    const char *tidy = tidied(survey->pool, path);
    if (!lies_within(survey->git->context->workspace, tidy) && !lies_within(base, tidy)) {
        survey_note(survey, handoff);
        return;
    }
    handoff.flags = 0;
    for (size_t i = 0; i < CAGE_COUNT(hook_names); i++) {
        handoff.path = joined(survey->pool, path, hook_names[i]);
        survey_note(survey, handoff);
    }
}

static void note_relative_hooks(struct survey *survey, const char *value)
{
    if (value == NULL || strchr("/~%:", value[0]) != NULL || strchr(value, '*') != NULL)
        return;

    const char *name = tidied(survey->pool, joined(survey->pool, "/", value));
    if (name[1] != '\0' &&
        !is_among(name, survey->relative_hooks.items, survey->relative_hooks.count))
        POOL_APPEND(survey->pool, &survey->relative_hooks, name);
}

/* A relative path starts at the work tree, but at the git directory for the hooks of a push. */
static int note_hook_paths(struct survey *survey, const struct repository *repository,
                           const struct settings *settings)
{
    for (size_t i = 0; i < settings->count; i++) {
        const struct setting *setting = &settings->items[i];

        if (!setting_is(setting, "core.hookspath"))
            continue;
        if (survey->handoffs.count > MAX_PATHS)
            return survey_fail(survey, setting->file, "it names too many hook directories");
        note_relative_hooks(survey, setting->value);
        if (repository->work_tree != NULL)
            note_hooks(survey, repository->work_tree, setting->value);
        if (repository->git_dir != NULL)
            note_hooks(survey, repository->git_dir, setting->value);
    }
    return 0;
}

static int read_work_tree_config(struct survey *survey, const char *git_dir,
                                 const struct settings *shared, struct settings *into)
{
    if (settings_find(shared, "extensions.worktreeconfig") == NULL)
        return 0;
    return survey_config(survey, joined(survey->pool, git_dir, "config.worktree"), into);
}

static int note_all_hook_paths(struct survey *survey, const struct repository *repository,
                               const struct settings *settings)
{
    if (note_hook_paths(survey, repository, &survey->git->user) < 0)
        return -1;
    return note_hook_paths(survey, repository, settings);
}

int survey_repository(struct survey *survey, const struct repository *repository,
                      struct settings *into)
{
    const char *git_dir = repository->git_dir;

    if (git_dir != NULL &&
        (survey_config(survey, joined(survey->pool, repository->common_dir, "config"), into) < 0 ||
         read_work_tree_config(survey, git_dir, into, into) < 0))
        return -1;

    const struct setting *moved = settings_find(into, "core.worktree");
    if (git_dir != NULL && moved != NULL && moved->value != NULL) {
        const struct repository there = {joined(survey->pool, git_dir, moved->value)};

        if (note_all_hook_paths(survey, &there, into) < 0)
            return -1;
    }
    return note_all_hook_paths(survey, repository, into);
}

struct family {
    const struct settings *settings; /* the main repository's */
    unsigned depth;
};

typedef int child_visitor(struct survey *survey, const char *path, struct family family);

static int each_child(struct survey *survey, const char *path, child_visitor *visit,
                      struct family family)
{
    DIR *directory = opendir(path);
    int result = 0;

    if (directory == NULL)
        return is_absent() ? 0 : survey_fail(survey, path, strerror(errno));
    family.depth++;
    for (const struct dirent *entry; result == 0 && (entry = next_entry(directory)) != NULL;) {
        if (++survey->entries_seen > MAX_ENTRIES || family.depth > MAX_MODULE_DEPTH)
            result = survey_fail(survey, path, "it has too many entries or levels");
        else
            result = visit(survey, joined(survey->pool, path, entry->d_name), family);
    }
    if (result == 0 && errno != 0)
        result = survey_fail(survey, path, strerror(errno));
    (void)closedir(directory);
    return result;
}

static int visit_hook(struct survey *survey, const char *path, struct family family)
{
    (void)family;
    if (!ends_with(path, ".sample") && S_ISLNK(type_at(path)))
        survey_note(survey, (struct handoff){path, "hooks", RUNS_HOOKS});
    return 0;
}

/* A submodule's hooks are protected by name, which does not cover what a symlink leads to. */
static int note_linked_hooks(struct survey *survey, const char *git_dir)
{
    const char *hooks = joined(survey->pool, git_dir, "hooks");

    if (S_ISLNK(type_at(hooks)))
        survey_note(survey, (struct handoff){hooks, "hooks", RUNS_HOOKS});
    return each_child(survey, hooks, visit_hook, (struct family){0});
}

static int visit_module(struct survey *survey, const char *path, struct family family);

static int visit_module_part(struct survey *survey, const char *path, struct family family)
{
    static const char *const plain[] = {
        "FETCH_HEAD",  "HEAD",    "ORIG_HEAD",   "branches", "config",
        "description", "hooks",   "index",       "info",     "lfs",
        "logs",        "objects", "packed-refs", "refs",     "rr-cache",
    };

    return is_among(last_name(path), plain, CAGE_COUNT(plain)) ? 0
                                                               : visit_module(survey, path, family);
}

/* A name may hold slashes, and a config planted part of the way must not hide what is below. */
static int visit_module(struct survey *survey, const char *path, struct family family)
{
    struct repository module = {.git_dir = path, .common_dir = path};
    const mode_t config = type_at(joined(survey->pool, path, "config"));
    struct settings settings = {0};

    if (config == 0 || S_ISDIR(config))
        return each_child(survey, path, visit_module, family);
    if (note_linked_hooks(survey, path) < 0 || survey_repository(survey, &module, &settings) < 0)
        return -1;

    const struct setting *tree = settings_find(&settings, "core.worktree");
    if (tree != NULL && tree->value != NULL)
        module.work_tree = tidied(survey->pool, joined(survey->pool, path, tree->value));
    POOL_APPEND(survey->pool, &survey->relatives, module);
    return each_child(survey, path, visit_module_part, family);
}

static int visit_work_tree(struct survey *survey, const char *path, struct family family)
{
    struct pool *pool = survey->pool;
    const char *back = pointer_read(pool, joined(pool, path, "gitdir"), "");
    struct repository linked = {.git_dir = path,
                                .common_dir = parent_of(pool, parent_of(pool, path))};
    struct settings own = {0};

    if (back != NULL)
        linked.work_tree = parent_of(pool, joined(pool, path, back));
    if (read_work_tree_config(survey, path, family.settings, &own) < 0 ||
        note_all_hook_paths(survey, &linked, family.settings) < 0 ||
        note_hook_paths(survey, &linked, &own) < 0)
        return -1;
    POOL_APPEND(pool, &survey->relatives, linked);
    return each_child(survey, joined(pool, path, "modules"), visit_module, family);
}

int survey_relatives(struct survey *survey, const struct repository *repository,
                     const struct settings *settings)
{
    const struct family family = {settings, 0};
    const char *common = repository->common_dir;

    if (each_child(survey, joined(survey->pool, common, "modules"), visit_module, family) < 0)
        return -1;
    return each_child(survey, joined(survey->pool, common, "worktrees"), visit_work_tree, family);
}
