/* A scenario's seeded random inputs. */
#ifndef NODE_PROBLEM_H
#define NODE_PROBLEM_H

#include "node/scenario.h"

/* A scenario in one form. Every input is exact in both 16-bit dtypes, and so is every rotated one,
 * so that one reference serves all kernels; in the form for FP8, in that too. */
struct problem {
    const struct scenario *scenario;
    struct attention attention; /* its q and k are after rotation */
    double *q_given, *k_given;  /* before rotation; NULL without it */
    double *cos, *sin;          /* (rotary_positions, rotary_dim / 2) */
    int rotary_positions, rotary_dim;
    int max_queries; /* of one sequence, unused ones included */
    int appended[ATTENTION_MAX_BATCH];
    int leftpad[ATTENTION_MAX_BATCH]; /* cache rows before each sequence's first key */
    int evicted[ATTENTION_MAX_BATCH]; /* each sequence's first keys that no query may read */
};

/* The same arguments give the same inputs. With dropout, attention.dropped is all false until the
 * caller fills it in. */
void problem_create(struct arena *arena, struct problem *problem, const struct scenario *scenario,
                    struct form form);

/* The cache row at which sequence b's new keys are appended. */
int problem_append_row(const struct problem *problem, int b);
/* The rotary position of the first of them. */
int problem_rotary_start(const struct problem *problem, int b);
/* The new keys of all the sequences before this one. */
int problem_appended_before(const struct problem *problem, int sequence);

#endif
