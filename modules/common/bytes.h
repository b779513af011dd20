/* A queue of bytes that holds no memory while it is empty. A failed append is remembered. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct bytes {
    char *data; /* ends with NUL; NULL while empty */
    size_t length;
    bool failed;
    char *block;
    size_t capacity;
};

void bytes_add(struct bytes *bytes, const void *data, size_t length);
void bytes_add_text(struct bytes *bytes, const char *text);
void bytes_printf(struct bytes *bytes, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Removes them from the front. */
void bytes_drop(struct bytes *bytes, size_t length);
void bytes_free(struct bytes *bytes);
