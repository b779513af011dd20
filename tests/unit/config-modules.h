/* Option tables with every type and effect, for the tests and the fuzzer of the configuration. */
#pragma once

#include "config/config.h"

#include <string.h>

static inline int find_test_module(void *context, const char *name,
                                   const struct cage_module **module, struct error *error)
{
    static const char *const levels[] = {"low", "middle", "high", NULL};
    static const struct cage_option options[] = {
        {"strict", CAGE_BOOL, CAGE_TIGHTENS, "true"},
        {"count", CAGE_NUMBER, CAGE_LOWER_IS_TIGHTER},
        {"size", CAGE_SIZE, CAGE_LOWER_IS_TIGHTER, "1G"},
        {"level", CAGE_CHOICE, CAGE_LOWER_IS_TIGHTER, "middle", .choices = levels},
        {"label", CAGE_STRING},
        {"allow", CAGE_STRINGS, .implies = "tool.level=high"},
        {"paths", CAGE_PATHS, CAGE_TIGHTENS},
        {"ports", CAGE_PORTS},
    };
    static const struct cage_module modules[] = {
        {.name = "tool", .module_class = CAGE_FEATURE, CAGE_OPTIONS(options)},
        {.name = "wall", .module_class = CAGE_DENY_CLASS, CAGE_OPTIONS(options)},
    };

    (void)context;
    (void)error;
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        *module = &modules[i];
        if (strcmp(name, modules[i].name) == 0)
            return 1;
    }
    return 0;
}

static inline const char *nearest_test_module(void *context, const char *name)
{
    (void)context;
    return *name == 'w' ? "wall" : "tool";
}

static inline struct module_source test_modules(void)
{
    return (struct module_source){.find = find_test_module, .nearest = nearest_test_module};
}
