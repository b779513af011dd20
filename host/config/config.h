/* The layers of configuration, merged into one stack. */
#pragma once

#include "policy/policy.h"

/* How the configuration learns of modules without loading them itself. */
struct module_source {
    void *context;
    /* Adds a directory that a site file names. */
    int (*add_directory)(void *context, const char *path, struct error *error);
    /* Returns 1 with a descriptor in this host's layout, 0 if not installed, or -1. */
    int (*find)(void *context, const char *name, const struct cage_module **module,
                struct error *error);
    /* The installed name nearest to a mistyped one, or NULL. */
    const char *(*nearest)(void *context, const char *name);
};

/* A flag, as the setting that it stands for. Paths in it are already absolute. */
struct flag_setting {
    const char *flag; /* the origin, such as "--read" */
    enum { FLAG_OPTION, FLAG_WAIVE, FLAG_ACCEPT } what;
    const char *module; /* these two for FLAG_OPTION; it adds the module if need be */
    const char *option;
    const char *value;
};

struct config_request {
    const struct places *places;
    struct module_source modules;
    const char *stack;          /* a name, an absolute path, or NULL for the default */
    const char *project_digest; /* approves a project file with this SHA-256, or NULL */
    LIST(struct flag_setting) flags;
    bool without_project;   /* for `check` and `trust`, which judge that file themselves */
    const char *trial_file; /* for `explain --diff`: one more layer, or NULL */
};

typedef LIST(struct value) value_list;

struct config_entry {
    const char *name; /* the module's, unless the entry has a name of its own */
    const struct cage_module *module;
    struct origin origin; /* where it first appears */
    /* One list for each of module->options. A scalar has its value or default, if any. */
    value_list *values;
    const struct origin *lock; /* or NULL */
};

struct config {
    const char *stack_name;
    LIST(struct config_entry *) entries;
    LIST(struct waiver) waivers; /* each names an entry */
    LIST(struct acceptance) acceptances;
    /* Every file that was read, the project's too, so that the cage cannot change it. */
    LIST(const char *) files;
    LIST(const char *) warnings;
    bool syslog;
    const struct ceilings *ceilings;
};

/* Reads, checks and merges every layer. An unapproved project file that loosens is an error. */
MUST_CHECK int config_load(struct arena *arena, const struct config_request *request,
                           struct config *config, struct error *error);
/* Holds the sealed policy against what the site allows later layers to grant. */
MUST_CHECK int config_check_policy(const struct config *config, const struct policy *policy,
                                   struct error *error);
/* A stack of just one module, with the request's flags, for a vendor's tests. */
MUST_CHECK int config_single(struct arena *arena, const struct config_request *request,
                             const char *module, struct config *config, struct error *error);
