/* Gives a process the cage's view of the files. */
#pragma once

#include "linux/platform.h"

/* T1: builds the new root and moves into it. Each mount gets its Landlock rules on the way. */
MUST_CHECK int root_enter(const struct platform *platform, const struct layers *layers,
                          struct error *error);
/* T1: fails if a hidden path in a write grant has come out from under its mask. */
MUST_CHECK int root_check_masks(const struct layout *layout, struct error *error);
/* T2: adds the Landlock rules for the host's own tree. */
MUST_CHECK int grant_in_place(const struct platform *platform, const struct layers *layers,
                              struct error *error);
