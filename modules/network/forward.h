/* Carries single TCP ports between the cage's loopback and the host's. */
#pragma once

#include "cagestack/module.h"

int forward_contribute(const struct cage_host *host, struct cage_instance *self);
int forward_serve(const struct cage_host *host, struct cage_instance *self);
