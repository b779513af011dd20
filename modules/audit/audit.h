/* What the parts of the audit module share. */
#pragma once

#include "../common/disk.h"

#include <stdio.h>

struct audit {
    const struct cage_host *host;
    struct cage_instance *self;
    const char *workspace;
    int64_t start_time;
    bool recorded; /* the guard saw each change, and so vetted what needed it */
    uint64_t entries_left;
    struct pool pool;
    struct {
        struct cage_finding *items;
        size_t count;
    } findings;
    struct {
        struct cage_rule *items;
        size_t count;
    } watches;        /* of the watch option and of other modules */
    size_t counts[2]; /* by whether they need review */
};

/* A file on no deny list that the host may obey. */
struct watched {
    const char *pattern;
    const char *detail;
    enum { LISTED, REVIEWED, REVIEWED_AT_ROOT } level;
};

/* module.c */

void audit_find(struct audit *audit, const char *kind, const char *path, const char *detail,
                bool needs_review);
struct cage_answer audit_ask(const struct audit *audit, enum cage_op op, const char *path,
                             mode_t type);

/* watched.c */

int watched_contribute(const struct cage_host *host, struct cage_instance *self);
void watched_collect(struct audit *audit);
/* Why the host may obey the path, or NULL. */
const char *watched_detail(const struct audit *audit, const char *path, bool *needs_review);
bool in_dependency_tree(const struct audit *audit, const char *path);

/* judge.c */

/* Looks at something that the run made or changed. */
void judge_change(struct audit *audit, const char *path, mode_t type);
/* Looks at what has a new meaning in a new place, though it did not change itself. */
void judge_moved(struct audit *audit, const char *path, mode_t type);
void judge_removal(struct audit *audit, const char *path, mode_t type);

/* index.c */

enum { SHA1_SIZE = 20, SHA256_SIZE = 32 };

/* Why git must not be left to read this index, or NULL. */
const char *index_concern(struct pool *pool, FILE *file, size_t hash_size);
/* Looks at the paths in a regular file that git would read as an index. */
void judge_index(struct audit *audit, struct pool *pool, const char *path);

/* walk.c */

/* Judges what is newer than the start, at and beneath the path. */
void walk_tree(struct audit *audit, const char *path, bool was_moved);
