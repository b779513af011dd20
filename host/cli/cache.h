#pragma once

#include "policy/policy.h"

/* Records which workspace the run's lasting directories belong to, for `cagestack cache`. */
MUST_CHECK int cache_label(const struct policy *policy, struct error *error);
