/* Paths, and careful looks at files that a caged command may have made. */
#pragma once

#include "pool.h"

#include <dirent.h>
#include <sys/types.h>

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
bool is_among(const char *text, const char *const *words, size_t count);

/* Whether the path is the directory or lies beneath it. */
bool lies_within(const char *path, const char *directory);
const char *last_name(const char *path);
const char *parent_of(struct pool *pool, const char *path);
/* An absolute name stands for itself. */
const char *joined(struct pool *pool, const char *directory, const char *name);
/* Drops ".", ".." and doubled slashes from an absolute path, without looking at the disk. */
const char *tidied(struct pool *pool, const char *path);

/* Sees each canonical path on the way. Returning false ends the walk. */
typedef bool path_visitor(void *context, const char *path, mode_t type);
/* A visitor that stops at names such as /proc/self/cwd, which differ between processes. */
path_visitor is_same_for_all;
/* The canonical path, with what is absent kept as written. NULL on a loop or an ended walk. */
const char *resolved(struct pool *pool, const char *path, path_visitor *visit, void *context);

/* The S_IFMT bits of the name itself, or 0 with errno. */
mode_t type_at(const char *path);
/* Whether errno says that there is no such file. */
bool is_absent(void);
/* Whether git would take it for a git directory, given a valid HEAD. */
bool is_git_directory(struct pool *pool, const char *path);
/* Whether git may take the file for a valid HEAD. */
bool is_git_head(struct pool *pool, const char *path);
/* The next entry other than "." and "..". At the end, NULL with errno 0. */
const struct dirent *next_entry(DIR *directory);

/*
 * The whole of a regular file, with a NUL after it; nothing else is opened. Otherwise NULL with
 * errno: EINVAL for another type, EFBIG past the limit. length may be NULL.
 */
const char *read_regular(struct pool *pool, const char *path, size_t limit, size_t *length);
/* Why read_regular() failed. */
const char *read_failure(void);
