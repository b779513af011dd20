/* A vendor's deny module: it keeps a made-up product's token and plugins away from caged code. */
#include <cagestack/module.h>

static const struct cage_entry secrets[] = {
    {.base = CAGE_HOME, .target = ".acme/token", .reason = "the Acme access token"},
    {.base = CAGE_CONFIG_HOME, .target = "acme/keys", .reason = "Acme signing keys"},
};

static const struct cage_entry names[] = {
    {.target = ".acme-plugins", .reason = "the Acme client runs these"},
};

static const struct cage_option options[] = {
    {.name = "paths", .type = CAGE_PATHS, .effect = CAGE_TIGHTENS, .help = "more paths to hide"},
};

static int contribute(const struct cage_host *host, struct cage_instance *self)
{
    if (cage_add_entries(host, self, CAGE_HIDE, secrets, CAGE_COUNT(secrets)) < 0 ||
        cage_add_entries(host, self, CAGE_PROTECT_NAME, names, CAGE_COUNT(names)) < 0)
        return -1;
    return cage_add_option(host, self, "paths",
                           CAGE_RULE(.kind = CAGE_HIDE, .reason = "listed as an Acme secret"));
}

CAGE_MODULE(.name = "acme", .summary = "hides Acme's credentials and protects its plugins",
            .module_class = CAGE_DENY_CLASS, CAGE_OPTIONS(options), .contribute = contribute)
