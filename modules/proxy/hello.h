/* Finds the server name in the TLS hello that opens a tunnel. */
#pragma once

#include "text.h"

enum { HELLO_LIMIT = 32 * 1024 };

struct hello {
    bool has_name;
    char name[UINT8_MAX]; /* as it came, with no NUL after it */
    size_t name_length;
};

/*
 * Another protocol is PARSED, with no name. Where TLS is expected, it takes less to look like TLS.
 * scratch has room for HELLO_LIMIT bytes.
 */
enum parse hello_parse(struct text input, bool expects_tls, char *scratch, struct hello *hello);
