/* A unit test program defines unit_tests(), and the shared main() runs them. */
#pragma once

#include <check.h>
#include <stdint.h>

void unit_tests(TCase *tests);

/* A seeded generator, so that a failing property test fails again. */
static inline uint32_t unit_random(uint64_t *state, uint32_t bound)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33) % bound;
}
