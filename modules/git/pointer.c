/* Vets what ties a work tree to a git directory: .git, commondir, gitdir and core.worktree. */
#include "git.h"

#include <string.h>
#include <sys/stat.h>

/* If the host call fails, so does the run. */
struct cage_answer ask(const struct git *git, enum cage_op op, const char *path, mode_t type)
{
    struct cage_answer answer = {.size = sizeof answer};

    (void)git->host->decide_path(git->self, op, path, type, &answer);
    return answer;
}

bool can_plant(const struct git *git, const char *path, mode_t type)
{
    return ask(git, CAGE_OP_CREATE, path, type).verdict == CAGE_ALLOWED;
}

const char *plantable_in(struct survey *survey, const char *git_dir)
{
    static const char *const names[] = {"hooks/pre-receive", "config", "config.worktree",
                                        "commondir"};

    for (size_t i = 0; i < CAGE_COUNT(names); i++) {
        const char *path = joined(survey->pool, git_dir, names[i]);
        const struct cage_answer answer = ask(survey->git, CAGE_OP_CREATE, path, S_IFREG);

        if (answer.verdict == CAGE_ALLOWED)
            return path;
    }
    return NULL;
}

/* What the user has waived is theirs to answer for, and is no reason to refuse the rest. */
static bool is_guarded_git_dir(struct survey *survey, const char *git_dir)
{
    static const char *const names[] = {"hooks/pre-commit", "config", "commondir",
                                        "remotes/origin"};

    for (size_t i = 0; i < CAGE_COUNT(names); i++) {
        const struct cage_answer answer =
            ask(survey->git, CAGE_OP_CREATE, joined(survey->pool, git_dir, names[i]), S_IFREG);

        if (answer.verdict == CAGE_ALLOWED && !answer.lifted)
            return false;
    }
    return can_plant(survey->git, joined(survey->pool, git_dir, "ORIG_HEAD"), S_IFREG);
}

/* The rest of a path after its leading "../", or NULL if it has dots further on. */
static const char *after_climb(struct pool *pool, const char *path)
{
    while (starts_with(path, "../"))
        path += 3;

    const char *rooted = joined(pool, "/", path);
    return strcmp(tidied(pool, rooted), rooted) == 0 ? rooted : NULL;
}

/* The absolute path, if it is plainly written and crosses no symlink. */
static const char *direct_path(struct pool *pool, const char *base, const char *text)
{
    const char *path = tidied(pool, joined(pool, base, text));
    const char *real = resolved(pool, path, NULL, NULL);

    return after_climb(pool, text) != NULL && real != NULL && strcmp(real, path) == 0 ? path : NULL;
}

static const char *vet_dot_git(struct survey *survey, const char *directory, const char *text)
{
    const struct git *git = survey->git;
    const char *git_dir = direct_path(survey->pool, directory, text);

    if (strcmp(directory, git->context->workspace) == 0)
        return "the workspace's own repository cannot be changed";
    if (git_dir == NULL || !is_guarded_git_dir(survey, git_dir))
        return "it does not name a git directory of this run whose config and hooks are protected";

    /* The text itself must lead to protected names, wherever the directory is moved later. */
    const char *written = after_climb(survey->pool, text);
    if (strstr(written, "/.git/modules/") != NULL || strstr(written, "/.git/worktrees/") != NULL)
        return NULL;
    if (git->own.git_dir != NULL && lies_within(git_dir, git->own.common_dir) &&
        strcmp(git_dir, git->own.common_dir) != 0 && text[0] == '/')
        return NULL;
    return "it names neither a submodule's nor a linked work tree's git directory";
}

static const char *vet_commondir(struct survey *survey, const char *directory, const char *text)
{
    const char *list = parent_of(survey->pool, directory);

    if (strcmp(text, "../..") != 0 || strcmp(last_name(list), "worktrees") != 0 ||
        !is_guarded_git_dir(survey, parent_of(survey->pool, list)))
        return "it may only lead a linked work tree back to its own repository";
    return NULL;
}

/* A run in the named work tree would be given this repository, so it must be this run's too. */
static const char *vet_gitdir(struct survey *survey, const char *directory, const char *text)
{
    const char *dot_git = direct_path(survey->pool, directory, text);

    if (dot_git == NULL || strcmp(last_name(dot_git), ".git") != 0 ||
        ask(survey->git, CAGE_OP_CREATE, dot_git, S_IFREG).verdict == CAGE_DENIED)
        return "the work tree must lie in the workspace or another writable directory of the host";
    return NULL;
}

const char *vet_pointer(struct survey *survey, const struct cage_proposal *proposal)
{
    static const struct {
        const char *name;
        const char *prefix;
        const char *(*vet)(struct survey *, const char *directory, const char *text);
    } kinds[] = {
        {".git", "gitdir: ", vet_dot_git},
        {"commondir", "", vet_commondir},
        {"gitdir", "", vet_gitdir},
    };

    if (proposal->old_text != NULL && proposal->old_length == proposal->new_length &&
        memcmp(proposal->old_text, proposal->new_text, proposal->new_length) == 0)
        return NULL;
    for (size_t i = 0; i < CAGE_COUNT(kinds); i++) {
        if (strcmp(last_name(proposal->path), kinds[i].name) != 0)
            continue;

        const char *text =
            pointer_parse(survey->pool, proposal->new_text, proposal->new_length, kinds[i].prefix);
        if (text == NULL)
            return "it does not hold a path";
        return kinds[i].vet(survey, parent_of(survey->pool, proposal->path), text);
    }
    return "it is not a file that git writes";
}

/* The directory whose .git holds a submodule's git directory, or the workspace for its own. */
static const char *superproject_of(struct survey *survey, const char *git_dir)
{
    const struct repository *own = &survey->git->own;
    const char *mark = strstr(git_dir, "/.git/modules/");

    if (own->work_tree != NULL &&
        lies_within(git_dir, joined(survey->pool, own->git_dir, "modules")))
        return own->work_tree;
    return mark == NULL ? NULL : pool_copy(survey->pool, git_dir, (size_t)(mark - git_dir));
}

/* The user's next checkout writes wherever this points. */
const char *vet_work_tree(struct survey *survey, const char *git_dir, const char *value)
{
    struct pool *pool = survey->pool;
    const char *top = superproject_of(survey, git_dir);
    const char *tree = direct_path(pool, git_dir, value);

    if (top == NULL || tree == NULL || !lies_within(tree, top) || strcmp(tree, top) == 0 ||
        strcasestr(pool_printf(pool, "%s/", tree + strlen(top)), "/.git/") != NULL ||
        !can_plant(survey->git, joined(pool, tree, "file"), S_IFREG))
        return "only a submodule may have one, inside its superproject";

    const char *back = pointer_read(pool, joined(pool, tree, ".git"), "gitdir: ");
    if (back == NULL || strcmp(tidied(pool, joined(pool, tree, back)), git_dir) != 0)
        return "that directory does not name this repository in turn";
    return NULL;
}
