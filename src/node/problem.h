/* The cases that verify runs, and their seeded random inputs. */
#ifndef NODE_PROBLEM_H
#define NODE_PROBLEM_H

#include "fabattn.h"
#include "node/reference.h"

enum rotary { ROTARY_NONE, ROTARY_HALVES, ROTARY_INTERLEAVED };

enum inputs {
    INPUTS_RANDOM,
    INPUTS_SINK,       /* the first key takes nearly all the weight, and the loss is scaled up */
    INPUTS_OUTLIERS,   /* one channel of k and one of v are far larger than the rest */
    INPUTS_TINY,       /* scores near 1e-8, from q and k that are partly subnormal in fp16 */
    INPUTS_HUGE,       /* scores near 1e9, all negative in every other row, and often tied */
    INPUTS_UNUSED_NAN, /* in keys behind the window, and in queries that see no key */
    INPUTS_INFINITE,   /* k and v are, so only queries that see no key have a result */
};

struct scenario {
    const char *name;
    uint32_t features; /* the fabattn_feature bits that it uses, and so needs of a kernel */
    int heads, kv_heads, batch;
    int queries[ATTENTION_MAX_BATCH];
    int keys[ATTENTION_MAX_BATCH]; /* appended ones included */
    int window_left, window_right; /* 0 is unbounded */
    int page_size;
    int appended;
    enum rotary rotary;
    enum inputs inputs;
    int spare;   /* packed rows before the first sequence, and again after the last */
    int padding; /* zeros at the end of cu_seqlens */
    float gain;  /* multiplies the default scale; 0 leaves the scale to the library */
    bool causal, packed, deterministic, zero_spare_rows;
    bool narrow;         /* a head dim that does not fill the kernel's tile */
    bool narrow_v;       /* a smaller one for v */
    bool library_splits; /* num_splits is 0 */
    bool since_0_2;      /* a library older than 0.2.0 did not promise it */
};

extern const struct scenario scenarios[];
extern const size_t scenario_count;

struct head_dims {
    int qk, v;
};

/* The head dims at which `kernel` runs `scenario`, or zeros if it cannot. */
struct head_dims scenario_head_dims(const struct scenario *scenario,
                                    const fabattn_kernel_info *kernel);

/* A scenario at one pair of head dims. Every input is exact in both dtypes, and so is every rotated
 * one, so that one reference serves all kernels. */
struct problem {
    const struct scenario *scenario;
    struct attention attention; /* its q and k are after rotation */
    double *q_given, *k_given;  /* before rotation; NULL without it */
    double *cos, *sin;          /* (rotary_positions, rotary_dim / 2) */
    int rotary_positions, rotary_dim;
    int max_queries;                  /* of one sequence */
    int leftpad[ATTENTION_MAX_BATCH]; /* cache rows before each sequence's first key */
    int evicted[ATTENTION_MAX_BATCH]; /* each sequence's first keys that no query may read */
};

/* The same arguments give the same inputs. With dropout, attention.dropped is all false until the
 * caller fills it in. */
void problem_create(struct arena *arena, struct problem *problem, const struct scenario *scenario,
                    struct head_dims dims);

/* The cache row at which sequence b's new keys are appended. */
int problem_append_row(const struct problem *problem, int b);

#endif
