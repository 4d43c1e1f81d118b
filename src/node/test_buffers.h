/* A problem laid out for the library in one block of memory, so that a run is one copy to the GPU
 * and one back. Outputs, rows in no sequence and a gap after every row hold NaN: a kernel that
 * leaves a result unwritten, reads past a row, or writes where it should not, is found out. */
#ifndef NODE_TEST_BUFFERS_H
#define NODE_TEST_BUFFERS_H

#include "node/problem.h"

enum {
    STAGE_POISON = 0xff, /* bytes of it are a NaN in every format */
    STAGE_ROW_GAP = 16,  /* bytes */
    STAGE_ALIGN = 256,
};

enum stage_kind {
    STAGE_FORWARD = FABATTN_FORWARD,
    STAGE_BACKWARD = FABATTN_BACKWARD,
    STAGE_PATTERN, /* a forward pass that also writes the probabilities */
};

// clang-format off
enum region {
    REGION_Q, REGION_K, REGION_V, REGION_OUT, REGION_LSE,
    REGION_DOUT, REGION_DQ, REGION_DK, REGION_DV,
    REGION_CU_Q, REGION_CU_K, REGION_SLOPES, REGION_RNG, REGION_PROBABILITIES,
    REGION_SEQUSED, REGION_LEFTPAD, REGION_BATCH_INDEX, REGION_BLOCK_TABLE,
    REGION_K_NEW, REGION_V_NEW, REGION_COS, REGION_SIN,
    REGION_QV, REGION_DESCALES, REGION_SINKS, REGION_DSINKS, REGION_DLSE, REGION_DELTA,
    REGION_SEQUSED_Q, REGION_CU_NEW, REGION_ROTARY_START, REGION_BIAS, REGION_MASK, REGION_DBIAS,
    REGION_COUNT
};
// clang-format on

struct stage {
    struct arena *arena;
    const struct problem *problem;
    fabattn_dtype dtype;
    enum stage_kind kind;
    uint8_t *image;
    size_t size; /* a multiple of STAGE_ALIGN */
    size_t capacity;
    size_t offsets[REGION_COUNT]; /* 0 for a region that this run does not have */
    int key_room;                 /* params.seqlen_k */
    int key_tokens;               /* tokens of k and v in memory, unused ones included */
    int *key_places;              /* which of those each of the problem's keys is */
};

/* STAGE_BACKWARD takes its out and lse from `ref`; the other kinds do not read it. */
void stage_create(struct arena *arena, struct stage *stage, const struct problem *problem,
                  const struct reference *ref, fabattn_dtype dtype, enum stage_kind kind);

/* From one (token, head) to the next; the same in every tensor. */
size_t stage_row_bytes(const struct stage *stage);

/* Where one (token, head) of a tensor starts in the image. The sinks have one token. */
size_t stage_row(const struct stage *stage, enum region region, int token, int head);

/* Where the probabilities of sequence b's query i start in the image. */
size_t stage_probability_row(const struct stage *stage, int b, int head, int i);

/* The problem's bias, mask or dbias; the entries from one of its rows in the image to the next; and
 * where an entry is in the image. */
const struct per_score *stage_per_score(const struct stage *stage, enum region region);
size_t stage_per_score_stride(const struct stage *stage, enum region region);
size_t stage_entry(const struct stage *stage, enum region region, size_t entry);

/* Whether the region's rows are keys, not queries. */
bool region_holds_keys(enum region region);
/* Whether each of its rows is one float. */
bool region_holds_floats(enum region region);
/* That of any other tensor. */
fabattn_dtype stage_dtype(const struct stage *stage, enum region region);

#endif
