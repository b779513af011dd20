#include "pool.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_SIZE = 4000, FIRST_ROOM = 8 };

struct pool_block {
    struct pool_block *next;
    size_t left;
    alignas(max_align_t) char bytes[];
};

void *pool_alloc(struct pool *pool, size_t size)
{
    struct pool_block *block = pool->blocks;
    const size_t rounded = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);

    if (block == NULL || block->left < rounded || rounded < size) {
        const size_t room = rounded > BLOCK_SIZE ? rounded : BLOCK_SIZE;

        block = size < SIZE_MAX / 4 ? malloc(sizeof *block + room) : NULL;
        if (block == NULL) {
            pool->failed = true;
            return NULL;
        }
        block->next = pool->blocks;
        block->left = room;
        pool->blocks = block;
    }
    block->left -= rounded;
    return memset(block->bytes + block->left, 0, size);
}

const char *pool_copy(struct pool *pool, const char *text, size_t length)
{
    char *copy = pool_alloc(pool, length + 1);

    return copy == NULL ? "" : memcpy(copy, text, length);
}

const char *pool_printf(struct pool *pool, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *text = length < 0 ? NULL : pool_alloc(pool, (size_t)length + 1);
    if (text == NULL) {
        pool->failed = true;
        return "";
    }
    va_start(arguments, format);
    (void)vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void *pool_grow(struct pool *pool, void *items, size_t count, size_t item_size)
{
    if (count == 0)
        return pool_alloc(pool, FIRST_ROOM * item_size);
    if (count < FIRST_ROOM || (count & (count - 1)) != 0)
        return items;

    void *larger = pool_alloc(pool, 2 * count * item_size);
    return larger == NULL ? NULL : memcpy(larger, items, count * item_size);
}

void pool_free(struct pool *pool)
{
    while (pool->blocks != NULL) {
        struct pool_block *next = pool->blocks->next;

        free(pool->blocks);
        pool->blocks = next;
    }
}
