#include "policy/origin.h"

const char *layer_name(enum layer layer)
{
    static const char *const names[] = {"built-in", "stack",   "vendor", "site",
                                        "user",     "project", "flags"};

    return names[layer];
}

void origin_add(struct buffer *out, const struct origin *origin)
{
    buffer_add_text(out, origin->file != NULL ? origin->file : "built in");
    if (origin->line > 0)
        buffer_printf(out, ":%u:%u", origin->line, origin->column);
}

void error_add_at(struct error *error, const struct origin *origin, const char *format, ...)
{
    AUTO_BUFFER struct buffer line = {0};
    va_list arguments;

    if (origin->file != NULL) {
        origin_add(&line, origin);
        buffer_add_text(&line, ": ");
    }
    va_start(arguments, format);
    buffer_vprintf(&line, format, arguments);
    va_end(arguments);
    error->lines.failed |= line.failed;
    error_add(error, 0, "%s", buffer_text(&line));
}
