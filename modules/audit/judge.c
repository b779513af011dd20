/* Turns one changed path into findings. */
#include "audit.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TODO_MAX_SIZE = 4 << 20, MAX_LINKED_ENTRIES = 4096 };

/* Not the reason of a rule that merely keeps the directory in place, or fails to grant it. */
static bool is_protected(const struct cage_answer *answer)
{
    return answer->verdict != CAGE_ALLOWED && !answer->private_to_run && answer->module != NULL;
}

static void judge_handoff(struct audit *audit, struct pool *pool, const char *path, mode_t type)
{
    const struct cage_answer answer = audit_ask(audit, CAGE_OP_WRITE, path, type);
    const char *reason = answer.reason != NULL ? answer.reason : "it is protected";
    bool needs_review = false;
    const char *detail = answer.watched ? watched_detail(audit, path, &needs_review) : NULL;

    if (answer.verdict == CAGE_NEEDS_VET && audit->recorded)
        audit_find(audit, "vetted-file", path, "each change to it was found harmless", false);
    else if (is_protected(&answer))
        audit_find(audit, "handoff-file", path,
                   pool_printf(pool, "a protected name changed during the run: %s", reason), true);
    else if (answer.lifted && !ends_with(path, ".sample"))
        audit_find(audit, "handoff-file", path, reason,
                   needs_review || !in_dependency_tree(audit, path));
    else if (detail != NULL)
        audit_find(audit, "handoff-file", path, detail, needs_review);
}

void judge_removal(struct audit *audit, const char *path, mode_t type)
{
    const struct cage_answer answer = audit_ask(audit, CAGE_OP_WRITE, path, type);

    if (answer.lifted && !in_dependency_tree(audit, path))
        audit_find(audit, "removed-file", path, answer.reason != NULL ? answer.reason : "", false);
}

/* Whether the link gives a protected name to something that was written under a free one. */
static bool brings_handoff_names(struct audit *audit, const char *link, const char *target)
{
    DIR *directory = opendir(target);
    const struct dirent *entry;
    bool brings = false;

    for (unsigned seen = 0; directory != NULL && !brings && (entry = next_entry(directory));
         seen++) {
        AUTO_POOL struct pool pool = {0};
        const struct cage_answer here =
            audit_ask(audit, CAGE_OP_WRITE, joined(&pool, link, entry->d_name), S_IFREG);

        brings = seen > MAX_LINKED_ENTRIES ||
                 (is_protected(&here) &&
                  audit_ask(audit, CAGE_OP_WRITE, joined(&pool, target, entry->d_name), S_IFREG)
                          .verdict == CAGE_ALLOWED);
        audit->pool.failed |= pool.failed;
    }
    if (directory != NULL)
        (void)closedir(directory);
    return brings;
}

/* As a virtual environment's link to its interpreter, or autoreconf's to its scripts. */
static bool is_installed_file(const struct audit *audit, const char *target)
{
    static const char *const trees[] = {"/usr", "/opt", "/nix/store", "/Library", "/Applications"};
    const mode_t type = type_at(target);

    if (audit_ask(audit, CAGE_OP_READ, target, type).verdict != CAGE_ALLOWED)
        return false;
    for (size_t i = 0; i < CAGE_COUNT(trees); i++) {
        if (lies_within(target, trees[i]))
            return true;
    }
    return S_ISREG(type) && access(target, X_OK) == 0;
}

/* The workspace may itself be a work tree that is kept in one. */
static bool in_git_directory(const struct audit *audit, struct pool *pool, const char *path)
{
    while (strcmp(path, "/") != 0 && strcmp(path, audit->workspace) != 0) {
        path = parent_of(pool, path);
        if (strcasecmp(last_name(path), ".git") == 0 || is_git_directory(pool, path))
            return true;
    }
    return false;
}

static const char *symlink_concern(struct audit *audit, const char *path, const char *target)
{
    if (target == NULL)
        return "where it leads cannot be told";

    const mode_t type = type_at(target);
    const struct cage_answer answer = audit_ask(audit, CAGE_OP_WRITE, target, type);
    if (!lies_within(target, audit->workspace) &&
        (answer.verdict != CAGE_ALLOWED || lies_within(path, audit->workspace)))
        return is_installed_file(audit, target) || strcmp(target, "/dev/null") == 0
                   ? NULL
                   : "it leaves the workspace";
    if (is_protected(&answer) || (answer.lifted && !in_dependency_tree(audit, path)) ||
        strcmp(last_name(target), ".git") == 0)
        return "it leads to a handoff name";
    if (S_ISDIR(type) && !in_dependency_tree(audit, path) &&
        brings_handoff_names(audit, path, target))
        return "it leads to a directory that holds handoff names";
    return NULL;
}

static void judge_symlink(struct audit *audit, struct pool *pool, const char *path)
{
    const char *target = resolved(pool, path, is_same_for_all, NULL);
    const char *concern = symlink_concern(audit, path, target);

    /* Its target may be harmless to read, or become another link in a later run. */
    if (concern == NULL && in_git_directory(audit, pool, path))
        concern = "git would write through it";

    audit_find(audit, "symlink", path,
               target == NULL    ? concern
               : concern == NULL ? pool_printf(pool, "it leads to %s", target)
                                 : pool_printf(pool, "%s: %s", concern, target),
               concern != NULL);
}

/* A remote has a HEAD too, and may have a branch named config or hooks. */
static bool holds_remote_refs(struct pool *pool, const char *directory)
{
    if (strstr(directory, "/.git/") == NULL || strstr(directory, "/refs/remotes/") == NULL)
        return false;

    const char *text = read_regular(pool, joined(pool, directory, "config"), TODO_MAX_SIZE, NULL);
    return text != NULL ? strchr(text, '[') == NULL : is_absent() || errno == EINVAL;
}

/* A later run could finish it with mkdir, which nothing records. */
static bool is_unfinished_git_directory(struct pool *pool, const char *directory)
{
    return is_git_head(pool, joined(pool, directory, "HEAD")) &&
           (type_at(joined(pool, directory, "config")) != 0 ||
            type_at(joined(pool, directory, "hooks")) != 0) &&
           !holds_remote_refs(pool, directory);
}

static void judge_git_directory(struct audit *audit, struct pool *pool, const char *directory)
{
    if (!is_git_directory(pool, directory) && !is_unfinished_git_directory(pool, directory))
        return;

    const struct cage_answer config =
        audit_ask(audit, CAGE_OP_WRITE, joined(pool, directory, "config"), S_IFREG);
    if (config.verdict == CAGE_ALLOWED && !(config.lifted && strstr(directory, "/.git") != NULL))
        audit_find(audit, "bare-repository", directory,
                   "git obeys its config and hooks when run in it or pushing to it", true);
    else
        audit_find(audit, "repository", directory, "it was made, or its HEAD or config changed",
                   false);
}

static void judge_repository(struct audit *audit, struct pool *pool, const char *path)
{
    static const char *const parts[] = {"HEAD", "commondir", "config", "hooks"};
    const char *parent = parent_of(pool, path);

    if (is_among(last_name(path), parts, CAGE_COUNT(parts)))
        judge_git_directory(audit, pool, parent);
    else if (strcmp(last_name(parent), "hooks") == 0)
        judge_git_directory(audit, pool, parent_of(pool, parent));
}

static const char *first_command(struct pool *pool, const char *todo, size_t length)
{
    for (const char *line = todo, *end; line < todo + length; line = end + 1) {
        end = memchr(line, '\n', (size_t)(todo + length - line));
        end = end != NULL ? end : todo + length;
        line += strspn(line, " \t\r");

        const size_t word = strcspn(line, " \t\r\n");
        if ((word == 1 && line[0] == 'x') || starts_with(line, "exec"))
            return pool_printf(pool, "git rebase --continue would run: %.*s",
                               end - line > 200 ? 200 : (int)(end - line), line);
    }
    return NULL;
}

static bool is_built_in_strategy(const char *line)
{
    static const char *const names[] = {"ort\n",     "recursive\n", "resolve\n",
                                        "octopus\n", "ours\n",      "subtree\n"};

    return is_among(line, names, CAGE_COUNT(names));
}

/* The file has the syntax of git's config; only the lines that git itself writes pass. */
static bool names_foreign_strategy(struct pool *pool, const char *text)
{
    static const char key[] = "strategy = ";

    for (; (text = strcasestr(text, "strategy")) != NULL; text++) {
        if (starts_with(text, "strategy-option"))
            continue;
        if (!starts_with(text, key))
            return true;

        const char *value = text + strlen(key);
        if (!is_built_in_strategy(pool_copy(pool, value, strcspn(value, "\n") + 1)))
            return true;
    }
    return false;
}

static void judge_sequencer(struct audit *audit, struct pool *pool, const char *path)
{
    size_t length;
    const char *text = read_regular(pool, path, TODO_MAX_SIZE, &length);

    if (text != NULL ? strlen(text) != length || names_foreign_strategy(pool, text) : !is_absent())
        audit_find(audit, "rebase-command", path,
                   "git cherry-pick --continue would run a merge strategy that is not its own",
                   true);
}

static void judge_rebase(struct audit *audit, struct pool *pool, const char *directory)
{
    const char *path = joined(pool, directory, "git-rebase-todo");
    size_t length;
    const char *text = read_regular(pool, path, TODO_MAX_SIZE, &length);
    const char *detail = text != NULL ? first_command(pool, text, length) : NULL;

    if (text == NULL && !is_absent())
        detail =
            pool_printf(pool, "a rebase is pending, and its list is unread: %s", read_failure());
    if (detail != NULL)
        audit_find(audit, "rebase-command", path, detail, true);

    path = joined(pool, directory, "strategy");
    text = read_regular(pool, path, TODO_MAX_SIZE, NULL);
    if (text != NULL ? !is_built_in_strategy(text) : !is_absent())
        audit_find(audit, "rebase-command", path,
                   "git rebase --continue would run a merge strategy that is not its own", true);
}

static void judge_pending_work(struct audit *audit, struct pool *pool, const char *path,
                               mode_t type)
{
    const bool is_list = ends_with(path, "/rebase-merge/git-rebase-todo") ||
                         ends_with(path, "/rebase-merge/strategy");
    const bool is_options = ends_with(path, "/sequencer/opts");
    const bool holds_them = ends_with(path, "/rebase-merge") ||
                            (ends_with(path, "/sequencer") && strstr(path, ".git/") != NULL);

    if (S_ISLNK(type) && (is_list || is_options || holds_them))
        audit_find(audit, "rebase-command", path,
                   "git would take commands through this symlink, from a file that is not watched",
                   true);
    else if (is_list)
        judge_rebase(audit, pool, parent_of(pool, path));
    else if (is_options)
        judge_sequencer(audit, pool, path);
}

static void judge(struct audit *audit, const char *path, mode_t type, bool changed)
{
    AUTO_POOL struct pool pool = {0};

    if (S_ISLNK(type))
        judge_symlink(audit, &pool, path);
    if (!S_ISDIR(type) && changed)
        judge_handoff(audit, &pool, path, type);
    if (!S_ISDIR(type))
        judge_repository(audit, &pool, path);
    if (S_ISREG(type) &&
        (ends_with(path, "/index") || starts_with(last_name(path), "sharedindex.")) &&
        in_git_directory(audit, &pool, path))
        judge_index(audit, &pool, path);
    judge_pending_work(audit, &pool, path, type);
    audit->pool.failed |= pool.failed;
}

void judge_change(struct audit *audit, const char *path, mode_t type)
{
    judge(audit, path, type, true);
}

void judge_moved(struct audit *audit, const char *path, mode_t type)
{
    judge(audit, path, type, false);
}
