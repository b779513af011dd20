#include "hello.h"

enum { FIRST_RECORD_TYPE = 20, HANDSHAKE = 22, LAST_RECORD_TYPE = 24, TLS_MAJOR = 3 };
enum { CLIENT_HELLO = 1, VERSION_AND_RANDOM = 34, SERVER_NAME = 0, HOST_NAME = 0 };

/* A hello may be cut into records anywhere, the name included. */
static enum parse join_records(struct text input, char *scratch, struct text *message)
{
    for (size_t joined = 0;;) {
        struct text version;
        struct text fragment;
        size_t type;

        if (!take_number(&input, 1, &type))
            return INCOMPLETE;
        /* Some servers skip other records, and would then read a hello that nobody checked. */
        if (type != HANDSHAKE)
            return MALFORMED;
        if (!take(&input, 2, &version) || !take_counted(&input, 2, &fragment))
            return INCOMPLETE;
        if (fragment.length == 0 || fragment.length > HELLO_LIMIT - joined)
            return MALFORMED;
        memcpy(scratch + joined, fragment.data, fragment.length);
        joined += fragment.length;
        if (scratch[0] != CLIENT_HELLO)
            return MALFORMED;

        struct text body = {scratch + 1, joined - 1};

        if (take_counted(&body, 3, message))
            return body.length == 0 ? PARSED : MALFORMED;
    }
}

/* With two names, the server might read the other one. */
static bool read_name(struct text extension, struct hello *hello)
{
    struct text list;
    struct text name;
    size_t type;

    if (hello->has_name || !take_counted(&extension, 2, &list) || extension.length > 0 ||
        !take_number(&list, 1, &type) || type != HOST_NAME || !take_counted(&list, 2, &name) ||
        list.length > 0 || name.length > sizeof hello->name)
        return false;
    memcpy(hello->name, name.data, name.length);
    hello->name_length = name.length;
    hello->has_name = true;
    return true;
}

static bool read_hello(struct text message, struct hello *hello)
{
    struct text skipped;
    struct text extensions = {0};

    /* Then come the session, the ciphers and the compression methods. */
    if (!take(&message, VERSION_AND_RANDOM, &skipped) || !take_counted(&message, 1, &skipped) ||
        !take_counted(&message, 2, &skipped) || !take_counted(&message, 1, &skipped))
        return false;
    if (message.length > 0 && (!take_counted(&message, 2, &extensions) || message.length > 0))
        return false;
    while (extensions.length > 0) {
        struct text extension;
        size_t type;

        if (!take_number(&extensions, 2, &type) || !take_counted(&extensions, 2, &extension) ||
            (type == SERVER_NAME && !read_name(extension, hello)))
            return false;
    }
    return true;
}

enum parse hello_parse(struct text input, bool expects_tls, char *scratch, struct hello *hello)
{
    struct text start = input;
    struct text message;
    size_t type;
    size_t major = TLS_MAJOR;

    hello->has_name = false;
    if (!take_number(&start, 1, &type))
        return INCOMPLETE;
    if (type < FIRST_RECORD_TYPE || type > LAST_RECORD_TYPE)
        return PARSED;
    if (!expects_tls && !take_number(&start, 1, &major))
        return INCOMPLETE;
    if (major != TLS_MAJOR)
        return PARSED;

    const enum parse result = join_records(input, scratch, &message);

    if (result != PARSED)
        return result;
    return read_hello(message, hello) ? PARSED : MALFORMED;
}
