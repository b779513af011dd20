#include "git.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REFS "refs:logs"
#define REDIRECTS "it tells git which repository a work tree belongs to"

static const struct cage_option options[] = {
    {"identity", CAGE_BOOL, CAGE_LOWER_IS_TIGHTER, "true",
     "copy the user's name, address and harmless git settings into the cage"},
    {"copy", CAGE_STRINGS, CAGE_LOOSENS, NULL, "more settings to copy, by name or as SECTION.*"},
    {"linked", CAGE_BOOL, CAGE_LOWER_IS_TIGHTER, "true",
     "grant the git directory of a linked work tree or submodule"},
    {"vet", CAGE_BOOL, CAGE_LOWER_IS_TIGHTER, "true", "accept harmless changes to git's config"},
    {"repositories", CAGE_PATHS, CAGE_LOOSENS, NULL,
     "other repositories to write, with their config and hooks protected"},
};

static const struct cage_entry vetted[] = {
    {.target = "config"},
    {.target = "config.worktree", .flags = CAGE_IN_PLACE},
    {.target = ".gitmodules", .flags = CAGE_IN_PLACE},
    {.target = ".git", .flags = CAGE_IN_PLACE},
    {.target = "commondir", .flags = CAGE_IN_PLACE},
    {.target = "gitdir", .flags = CAGE_IN_PLACE},
};

/* What the main work tree is in the middle of is no business of a linked one. */
static const char *const main_state[] = {"HEAD", "index", "rebase-merge", "rebase-apply"};

static bool is_on(const struct git *git, const char *option)
{
    const struct cage_value *value = git->host->option(git->self, option, 0);

    return value != NULL && value->number != 0;
}

static int add(const struct git *git, const struct cage_rule *rule)
{
    return git->host->add_rule(git->self, rule);
}

/* The shipped names all start with .git, which a bare repository's path lacks. */
static int protect_bare_relatives(struct survey *survey, const char *common)
{
    static const char *const places[] = {"worktrees/*", "modules/**", "worktrees/*/modules/**"};
    static const struct cage_entry names[] = {
        {.target = "config", .flags = CAGE_VETTABLE},
        {.target = "config.worktree", .flags = CAGE_VETTABLE},
        {.target = "commondir", .flags = CAGE_VETTABLE},
        {.target = "gitdir", .flags = CAGE_VETTABLE},
        {.target = "hooks", .flags = CAGE_MKDIR_OK | CAGE_HAS_EXCEPTIONS},
        {.target = "remotes", .flags = CAGE_MKDIR_OK},
    };
    const char *base = strchr(last_name(common), '*') != NULL ? "*" : last_name(common);

    if (ends_with(common, "/.git") || strstr(common, "/.git/modules/") != NULL)
        return 0;
    for (size_t i = 0; i < CAGE_COUNT(places) * CAGE_COUNT(names); i++) {
        const struct cage_entry *name = &names[i % CAGE_COUNT(names)];
        const char *place = places[i / CAGE_COUNT(names)];

        if (add(survey->git,
                CAGE_RULE(.kind = CAGE_PROTECT_NAME, .flags = name->flags, .entry = name->target,
                          .target =
                              pool_printf(survey->pool, "%s/%s/%s", base, place, name->target),
                          .value = ends_with(place, "**") ? REFS : NULL,
                          .reason = "git runs or obeys it")) < 0)
            return -1;
    }
    return add(survey->git, CAGE_RULE(.kind = CAGE_EXCEPT_NAME, .target = "hooks/*.sample"));
}

static int grant_linked(struct survey *survey, struct git *git)
{
    const struct repository *own = &git->own;
    const char *common = own->common_dir;

    if (own->work_tree == NULL || lies_within(common, own->work_tree))
        return 0;
    /* Another grant may cover these. */
    for (size_t i = 0; i < CAGE_COUNT(main_state) && strcmp(own->git_dir, common) != 0; i++)
        survey_note(survey, (struct handoff){joined(survey->pool, common, main_state[i]),
                                             "main-work-tree", "it belongs to the main work tree"});
    if (!is_on(git, "linked"))
        return 0;
    git->doubt = repository_doubt(&git->pool, own, &git->local);
    if (git->doubt != NULL)
        return 0;
    return add(git, CAGE_RULE(.kind = CAGE_WRITE, .flags = CAGE_AS_WORKSPACE, .target = common,
                              .reason = "the workspace's git directory"));
}

/* A workspace below the top of a work tree may hold that repository's hooks or includes. */
static int survey_enclosing(struct survey *survey)
{
    struct repository above;
    struct settings settings = {0};
    struct stat status;

    for (const char *path = survey->git->context->workspace; strcmp(path, "/") != 0;) {
        path = parent_of(survey->pool, path);
        if (lstat(joined(survey->pool, path, ".git"), &status) < 0 || status.st_uid != geteuid())
            continue;
        if (repository_at(survey, path, &above) < 0)
            return -1;
        return survey_repository(survey, &above, &settings);
    }
    return 0;
}

/*
 * With .git broken, git would take the workspace itself for a bare repository, and a push from
 * a clone of "." would try "..git".
 */
static void note_stand_ins(struct survey *survey, const char *workspace)
{
    static const char reason[] = "git could take it for the workspace's repository";

    survey_note(survey, (struct handoff){joined(survey->pool, workspace, "HEAD"), "HEAD", reason,
                                         CAGE_MKDIR_OK});
    survey_note(survey, (struct handoff){joined(survey->pool, workspace, "..git"), "HEAD", reason});
}

static int survey_workspace(struct survey *survey, struct git *git)
{
    const char *workspace = git->context->workspace;
    struct repository *own = &git->own;

    if (user_read(survey, &git->user) < 0 || repository_at(survey, workspace, own) < 0)
        return -1;
    if (own->git_dir == NULL || own->work_tree != NULL)
        note_stand_ins(survey, workspace);
    if (own->git_dir == NULL) {
        if (survey_repository(survey, &(struct repository){workspace}, &git->local) < 0)
            return -1;
        return survey_enclosing(survey);
    }
    if (survey_repository(survey, own, &git->local) < 0 ||
        survey_relatives(survey, own, &git->local) < 0)
        return -1;
    git->relatives = survey->relatives;
    if (strcmp(own->common_dir, joined(survey->pool, workspace, ".git")) == 0)
        return 0;
    survey_git_directory(survey, own->common_dir);
    survey_git_directory(survey, own->git_dir);
    if (protect_bare_relatives(survey, own->common_dir) < 0)
        return -1;
    return grant_linked(survey, git);
}

/* Leaves other->git_dir NULL if there is no repository at the path. */
static int protect_other(struct survey *survey, const char *path, struct repository *other)
{
    struct settings settings = {0};

    if (repository_at(survey, path, other) < 0)
        return -1;
    if (other->git_dir == NULL)
        return 0;
    survey_git_directory(survey, other->common_dir);
    survey_git_directory(survey, other->git_dir);
    return survey_repository(survey, other, &settings);
}

static void protect_remote(struct survey *survey, const char *path)
{
    struct repository remote;
    const char *candidate;

    for (size_t i = 0; (candidate = remote_candidate(survey->pool, path, i)) != NULL; i++) {
        /* One that cannot be read is as a rule someone else's, and not worth a refusal. */
        if (is_git_directory(survey->pool, candidate) &&
            protect_other(survey, candidate, &remote) < 0)
            survey->problem = NULL;
    }
}

/* A grant may cover a remote that is a local path, and the user's next push runs its hooks. */
static int protect_local_remotes(struct survey *survey, struct git *git)
{
    const char *workspace = git->context->workspace;

    for (size_t i = 0; i < git->local.count; i++) {
        const struct setting *setting = &git->local.items[i];
        const bool is_url = setting_is(setting, "remote.*.url") ||
                            setting_is(setting, "remote.*.pushurl") ||
                            (names_remote(setting) && strchr(setting->value, '/') != NULL);
        const char *path = is_url && setting->value != NULL
                               ? survey_expand(survey, workspace, remote_local_path(setting->value))
                               : NULL;

        if (path != NULL)
            protect_remote(survey, path);
    }
    return 0;
}

static int grant_repositories(struct survey *survey, struct git *git)
{
    const struct cage_value *value;

    for (size_t i = 0; (value = git->host->option(git->self, "repositories", i)) != NULL; i++) {
        const char *path = survey_expand(survey, git->context->workspace, value->text);
        const char *real = path == NULL ? NULL : resolved(survey->pool, path, NULL, NULL);
        struct repository other = {0};

        if (real != NULL && protect_other(survey, real, &other) < 0)
            return -1;
        if (other.git_dir == NULL)
            return git->host->fail(git->self, value, "%s is not a git repository", value->text);
        if (protect_bare_relatives(survey, other.common_dir) < 0 ||
            add(git, CAGE_RULE(.kind = CAGE_WRITE, .target = value->text,
                               .reason = "a git repository", .cause = value)) < 0)
            return -1;
    }
    return 0;
}

/* A relative hooksPath also holds in work trees that are yet to be made, so those are audited. */
static int watch_hooks(struct survey *survey, struct git *git)
{
    static const char *const hooks[] = {"pre-*", "post-*", "*-msg", "reference-transaction"};

    for (size_t i = 0; i < survey->relative_hooks.count * CAGE_COUNT(hooks); i++) {
        const char *directory = survey->relative_hooks.items[i / CAGE_COUNT(hooks)];

        if (add(git,
                CAGE_RULE(.kind = CAGE_WATCH, .reason = "core.hooksPath may make it a hook",
                          .target = joined(survey->pool, directory, hooks[i % CAGE_COUNT(hooks)]) +
                                    1)) < 0)
            return -1;
    }
    return 0;
}

static int copy_identity(struct survey *survey, struct git *git)
{
    user_note_side_files(survey);
    return is_on(git, "identity") ? user_contribute(survey) : 0;
}

static int add_protections(struct survey *survey, struct git *git)
{
    static const char *const back_pointers[] = {".git/worktrees/*/gitdir",
                                                ".git/modules/**/gitdir"};

    for (size_t i = 0; i < survey->handoffs.count; i++) {
        const struct handoff *handoff = &survey->handoffs.items[i];

        if (add(git,
                CAGE_RULE(.kind = CAGE_PROTECT, .target = handoff->path, .flags = handoff->flags,
                          .entry = handoff->entry, .reason = handoff->reason)) < 0)
            return -1;
    }
    for (size_t i = 0; i < CAGE_COUNT(back_pointers); i++) {
        if (add(git, CAGE_RULE(.kind = CAGE_PROTECT_NAME, .target = back_pointers[i],
                               .value = i > 0 ? REFS : NULL, .flags = CAGE_VETTABLE,
                               .entry = "gitdir", .reason = REDIRECTS)) < 0)
            return -1;
    }
    if (!is_on(git, "vet"))
        return 0;
    return cage_add_entries(git->host, git->self, CAGE_VET, vetted, CAGE_COUNT(vetted));
}

static int contribute(const struct cage_host *host, struct cage_instance *self)
{
    static int (*const steps[])(struct survey *, struct git *) = {
        survey_workspace, protect_local_remotes, grant_repositories,
        watch_hooks,      copy_identity,         add_protections,
    };
    struct git *git = calloc(1, sizeof *git);

    if (git == NULL)
        return host->fail(self, NULL, "out of memory");
    *git = (struct git){.host = host, .self = self, .context = host->context(self)};
    *host->state(self) = git;

    struct survey survey = {.git = git, .pool = &git->pool};
    int result = 0;
    for (size_t i = 0; i < CAGE_COUNT(steps) && result == 0 && !git->pool.failed; i++)
        result = steps[i](&survey, git);
    if (git->pool.failed)
        return host->fail(self, NULL, "out of memory");
    if (result < 0 && survey.problem != NULL)
        return host->fail(self, NULL, "%s; until it is mended, what git would run is unknown",
                          survey.problem);
    return result;
}

/* The cage could damage .git, or make what else a bare repository needs. */
static bool has_stand_in(const struct git *git)
{
    AUTO_POOL struct pool pool = {0};
    const char *workspace = git->context->workspace, *head = joined(&pool, workspace, "HEAD");

    if (git->own.git_dir != NULL && git->own.work_tree == NULL)
        return false;
    return (is_git_head(&pool, head) && !ask(git, CAGE_OP_WRITE, head, S_IFREG).lifted &&
            can_plant(git, joined(&pool, workspace, "objects"), S_IFDIR)) ||
           pool.failed;
}

static int preflight(const struct cage_host *host, struct cage_instance *self)
{
    const struct git *git = *host->state(self);

    if (has_stand_in(git))
        return host->fail(self, NULL,
                          "%s/HEAD could make git take the workspace itself for a repository, and "
                          "obey the files in it; remove it, or pass --waive git:HEAD",
                          git->context->workspace);
    if (git->doubt != NULL &&
        ask(git, CAGE_OP_READ, git->own.common_dir, S_IFDIR).verdict != CAGE_ALLOWED)
        host->warn(self,
                   "the workspace's .git names %s, which is not granted: %s. If the work tree was "
                   "moved, run `git worktree repair`; if you trust it, name it with --write",
                   git->own.common_dir, git->doubt);
    return 0;
}

static int vet(const struct cage_host *host, struct cage_instance *self,
               const struct cage_proposal *proposal)
{
    AUTO_POOL struct pool pool = {0};
    struct git *git = *host->state(self);
    struct survey survey = {.git = git, .pool = &pool};
    const char *name = last_name(proposal->path);
    const char *objection = vet_place(&survey, proposal->path);

    git->has_vetted = true;
    if (objection == NULL)
        objection = starts_with(name, "config") || strcmp(name, ".gitmodules") == 0
                        ? vet_config(&survey, git, proposal)
                        : vet_pointer(&survey, git, proposal);
    if (pool.failed || git->pool.failed)
        objection = "out of memory";
    return objection == NULL ? 0 : host->fail(self, NULL, "%s", objection);
}

static int audit(const struct cage_host *host, struct cage_instance *self)
{
    return redirect_audit(*host->state(self));
}

static void release(void *state)
{
    struct git *git = state;

    if (git != NULL)
        pool_free(&git->pool);
    free(git);
}

CAGE_MODULE(.name = "git", .summary = "git identity, linked work trees and vetted config",
            .module_class = CAGE_FEATURE, CAGE_OPTIONS(options), .contribute = contribute,
            .preflight = preflight, .vet = vet, .audit = audit, .release = release)
