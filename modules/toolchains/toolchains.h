#pragma once

#include <cagestack/module.h>

int grant_installations(const struct cage_host *host, struct cage_instance *self, bool grants);
int redirect_caches(const struct cage_host *host, struct cage_instance *self);
