#include "bytes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SPARE = 128 };

/* Returns where to put that many more bytes and a NUL. */
static char *make_room(struct bytes *bytes, size_t more)
{
    const size_t dropped = bytes->block != NULL ? (size_t)(bytes->data - bytes->block) : 0;

    if (!bytes->failed && dropped + bytes->length + more >= bytes->capacity) {
        const size_t capacity = 2 * bytes->length + more + SPARE;
        char *block = malloc(capacity);

        if (block == NULL) {
            bytes->failed = true;
            return NULL;
        }
        if (bytes->length > 0)
            memcpy(block, bytes->data, bytes->length);
        free(bytes->block);
        bytes->data = bytes->block = block;
        bytes->capacity = capacity;
    }
    return bytes->failed ? NULL : bytes->data + bytes->length;
}

void bytes_add(struct bytes *bytes, const void *data, size_t length)
{
    char *room = length > 0 ? make_room(bytes, length) : NULL;

    if (room == NULL)
        return;
    memcpy(room, data, length);
    room[length] = '\0';
    bytes->length += length;
}

void bytes_add_text(struct bytes *bytes, const char *text)
{
    bytes_add(bytes, text, strlen(text));
}

void bytes_printf(struct bytes *bytes, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *room = length >= 0 ? make_room(bytes, (size_t)length) : NULL;

    if (room == NULL) {
        bytes->failed = true;
        return;
    }
    va_start(arguments, format);
    (void)vsnprintf(room, (size_t)length + 1, format, arguments);
    va_end(arguments);
    bytes->length += (size_t)length;
}

void bytes_drop(struct bytes *bytes, size_t length)
{
    if (length >= bytes->length) {
        bytes_free(bytes);
        return;
    }
    bytes->data += length;
    bytes->length -= length;
}

void bytes_free(struct bytes *bytes)
{
    free(bytes->block);
    *bytes = (struct bytes){.failed = bytes->failed};
}
