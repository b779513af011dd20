/* Reads HTTP/1 heads strictly: what two servers could read differently is refused. */
#pragma once

#include "text.h"

enum framing { BODY_NONE, BODY_COUNTED, BODY_CHUNKED, BODY_UNTIL_CLOSE };

/* The texts point into the input. */
struct http_head {
    size_t length; /* with the empty line */
    const char *problem;
    struct text fields;
    bool is_1_0;
    bool closes;
    enum framing framing;
    uint64_t content_length;

    /* A request's. */
    struct text method;
    bool is_connect;
    struct text authority;
    struct text path; /* with the query; may be empty */
    struct text host; /* .data is NULL without a Host field */

    /* A response's. */
    unsigned status;
    struct text phrase;
};

enum parse http_parse_request(struct text input, struct http_head *head);
enum parse http_parse_response(struct text input, struct http_head *head);
/* Steps through the fields of a parsed head. */
bool http_take_field(struct text *fields, struct text *name, struct text *value);
/* A line ends in LF or CRLF. */
bool http_take_line(struct text *rest, struct text *line);
bool http_chunk_size(struct text line, uint64_t *size);
