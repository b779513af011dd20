/*
 * Memory that is released all at once. Running out is remembered, so that a phase can build
 * its texts freely and check .failed once, before it reports success.
 */
#pragma once

#include "cagestack/module.h"

struct pool {
    struct pool_block *blocks;
    bool failed;
};

#define AUTO_POOL __attribute__((cleanup(pool_free)))

/* Zeroed, or NULL. */
void *pool_alloc(struct pool *pool, size_t size);
/* These two give "" without memory. */
const char *pool_copy(struct pool *pool, const char *text, size_t length);
const char *pool_printf(struct pool *pool, const char *format, ...) CAGE_PRINTF(2);
/* Returns the array, perhaps moved, with room for one more item; or NULL. */
void *pool_grow(struct pool *pool, void *items, size_t count, size_t item_size);
void pool_free(struct pool *pool);

/* Appends to a struct of .items and .count. */
#define POOL_APPEND(pool, list, ...)                                                               \
    do {                                                                                           \
        void *grown =                                                                              \
            pool_grow(pool, (void *)(list)->items, (list)->count, sizeof(*(list)->items));         \
        if (grown != NULL) {                                                                       \
            (list)->items = grown;                                                                 \
            (list)->items[(list)->count++] = (__VA_ARGS__);                                        \
        }                                                                                          \
    } while (0)
