/* The command line. */
#pragma once

#include "cli/commands.h"

/* Returns 0, SESSION_HELP_SHOWN or -1. */
MUST_CHECK int flags_read(struct session *session, char **arguments, const struct own_flag *own,
                          struct error *error);
/* A path from the command line starts at the current directory; ~ is the home. */
MUST_CHECK const char *flags_absolute(struct arena *arena, const char *path, struct error *error);
