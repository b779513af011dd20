/* The steps of policy_seal(), and what they leave for the decision function. */
#pragma once

#include "policy/policy.h"

struct decision_tables {
    rule_list workspace_anchors; /* in or above it, in any letter case: all that its paths meet */
    rule_list lifted_anchors;    /* waived, and so only watched */
    rule_list lifted_names;
    rule_list watches;
    rule_list exceptions;
    rule_list lax_trees;
    rule_list vets;
};

struct sealing {
    struct policy *policy;
    struct decision_tables *tables;
    struct resolver resolver;
    LIST(const char *) homes; /* the caller's first */
    struct error *error;
};

/* In this order. */
MUST_CHECK int resolve_grants(struct sealing *sealing);
MUST_CHECK int find_homes_in_reach(struct sealing *sealing);
MUST_CHECK int anchor_denies(struct sealing *sealing);
MUST_CHECK int anchor_names(struct sealing *sealing);
MUST_CHECK int list_workspace_anchors(struct sealing *sealing);
MUST_CHECK int apply_denies_to_grants(struct sealing *sealing);
MUST_CHECK int place_own_directories(struct sealing *sealing);
MUST_CHECK int mark_covered_grants(struct sealing *sealing);

/*
 * The index-th absolute spelling of a rule's path; a grant takes only the first. Returns 1, 0 past
 * the last, or -1.
 */
MUST_CHECK int spell_path(struct sealing *sealing, const struct rule *rule, size_t index,
                          const char **path);
MUST_CHECK int resolve_for(struct sealing *sealing, const struct rule *rule, const char *path,
                           struct resolved *resolved);
void set_target(struct rule *rule, const char *path, struct identity identity);
MUST_CHECK int add_to(struct sealing *sealing, rule_list *list, struct rule *rule);
/* The first write grant that holds the path, or NULL. */
const struct rule *write_grant_over(const struct policy *policy, const char *path);
