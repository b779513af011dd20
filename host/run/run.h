/* Supervises one command in its cage. */
#pragma once

#include "policy/applier.h"
#include "stack/stack.h"

struct run_request {
    struct stack *stack; /* its policy is sealed and planned, with no open shortfall */
    struct platform *platform;
    struct enforcement enforcement;
    char *const *argv;
    const char *stack_name;
    const char *report_path; /* absolute, or NULL; the policy already protects it */
    unsigned closed_streams; /* bit N: the caller had closed descriptor N; it is /dev/null now */
    bool syslog;
};

/* Returns the exit status for cagestack. error is set if the failure is ours. */
int run_supervised(const struct run_request *request, struct error *error);
/* Returns only on failure, with the exit status. */
int run_in_place(const struct run_request *request, struct error *error);
