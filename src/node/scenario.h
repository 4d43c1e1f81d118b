/* The cases that verify runs, and the kernels that each applies to. */
#ifndef NODE_SCENARIO_H
#define NODE_SCENARIO_H

#include "fabattn.h"
#include "node/reference.h"

enum {
    AS_MANY_AS_QUERIES = -1,
    FORWARD_ONLY = FABATTN_FEATURE_CACHE | FABATTN_FEATURE_PAGED | FABATTN_FEATURE_SPLIT |
                   FABATTN_FEATURE_CHUNK,
};

/* The dimensions that a bias or a mask is not broadcast over. Any that is there has PER_KEY. */
enum {
    PER_KEY = 1 << 0,
    PER_QUERY = 1 << 1,
    PER_HEAD = 1 << 2,
    PER_SEQUENCE = 1 << 3,
    PER_PAIR = PER_QUERY | PER_KEY,
};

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
    int chunk;
    int appended;     /* keys of each sequence, or AS_MANY_AS_QUERIES if it is packed */
    int rotary_shift; /* of each next sequence's positions, through rotary_start */
    enum rotary rotary;
    enum inputs inputs;
    int spare;           /* packed rows before the first sequence, and again after the last */
    int padding;         /* zeros at the end of cu_seqlens */
    unsigned bias, mask; /* PER_ bits */
    int mask_block;      /* the side of the squares that it hides; 0 for single keys */
    float gain;          /* multiplies the default scale; 0 leaves the scale to the library */
    bool packed;         /* the queries, and unless they are in a cache the keys */
    bool causal, deterministic, zero_spare_rows;
    bool narrow;         /* a head dim that does not fill the kernel's tile */
    bool narrow_v;       /* a smaller one for v */
    bool library_splits; /* num_splits is 0 */
    bool seqused;        /* every sequence has unused rows at its end */
    bool sinks, dlse, empty_lse_negative;
    bool dbias;
    bool hiding_bias;  /* it hides keys as a mask does */
    const char *since; /* the first version of the library that promised it; NULL for all */
};

extern const struct scenario scenarios[];
extern const size_t scenario_count;

/* What a scenario's inputs depend on in a kernel. */
struct form {
    int qk, v; /* head dims */
    bool latent, fp8;
};

/* The form in which a kernel of that version of the library runs `scenario`; zeros if it cannot. */
struct form scenario_form(const struct scenario *scenario, const fabattn_kernel_info *kernel,
                          const char *version);

#endif
