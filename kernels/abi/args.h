/* What the host hands to a kernel. Compiled as C for the host and as CUDA C++ for the device. */
#ifndef FAB_ABI_ARGS_H
#define FAB_ABI_ARGS_H

#include <stdint.h>

#include "fabattn.h"

enum {
    /* Lengths stay below this, so that a position plus FAB_UNBOUNDED fits in 32 bits. */
    FAB_MAX_LENGTH = 1 << 29,
    FAB_UNBOUNDED = 1 << 30,
    /* Keys of a page that are worth a TMA load of their own. */
    FAB_LEAST_BOX = 16,
    /* Both lengths of fabattn_params.probabilities are rounded up to this. */
    FAB_PROBABILITY_PADDING = 128,
    /* Columns of the combined output that one warp of the combine kernel writes. */
    FAB_COMBINE_COLUMNS = 32,
    /* Of fab_args.wide_v, that one thread of the widen kernel writes. */
    FAB_WIDENED_BYTES = 32,
    /* Blocks of the setup kernel that list tiles: those of queries, and those of keys. */
    FAB_LISTING_BLOCKS = 2,
    /* Split-KV makes at most this many parts for each block that the GPU runs at once. */
    FAB_MOST_PARTS_PER_WORKER = 6,
    /* A mask is summed up in squares of this side, padded to a multiple of so many both ways. */
    FAB_SQUARE = 32,
    FAB_SQUARES_AT_ONCE = 4
};

/* n / d is (umulhi(n, magic) + n) >> shift, for n below 2^31. */
struct fab_divisor {
    uint32_t magic;
    uint32_t shift;
};

/* A tile of one sequence, for any head. */
struct fab_slot {
    int32_t batch;
    int32_t row;
    int16_t part, parts; /* split-KV */
    int32_t partial;     /* its sequence's first entry in fab_args.partial */
} __attribute__((aligned(16)));

/* Written on the device, where the lengths are. */
struct fab_slot_list {
    int32_t count;
    struct fab_slot slots[1]; /* and so on */
};

/* The order in which a kernel's tiles are handed out.
 *
 * A lane is one head of one part of one sequence, and a slot is one tile along it. With a list, all
 * sequences share their lanes. Lanes are taken a section at a time, so that what they share stays
 * in L2, and within a section slot by slot, the longest tiles first. */
struct fab_schedule {
    struct fab_slot_list *list; /* NULL: every sequence has `slots` */
    int32_t slots;              /* with a list, its room */
    int32_t lanes;
    int32_t section;      /* lanes in each section; the remainder goes first */
    int32_t last_section; /* lanes in the last one */
    int32_t heads;        /* per part */
    int32_t parts;        /* per sequence */
    int32_t uncut_lanes;  /* backward: the first heads of all sequences, which are in one part */
    int32_t tile_rows;    /* queries or keys */
    struct fab_divisor by_heads, by_parts; /* for tiles of queries */
};

/* How the setup kernel cuts the keys of the sequences that it lists. */
struct fab_split {
    struct fab_slot_list *merges; /* a slot for each query that it has cut; NULL: it cuts none */
    int32_t room;                 /* entries of fab_args.partial */
    int32_t least_parts, most_parts;
    int32_t least_blocks; /* of keys, that make a part worth its while */
    int32_t workers;      /* blocks that the GPU runs at once */
};

/* Each of the first `blocks` prefetches so many keys (see device/common/warming.cuh). */
struct fab_warming {
    int32_t blocks, keys;
};

/* Of the additions to one tile of dQ. */
struct fab_turns {
    int32_t places; /* taken in the line */
    int32_t done;
} __attribute__((aligned(8)));

/* The backward pass's workspace for each query (see device/common/query_rows.cuh). */
struct fab_query_space {
    float *stats;
    float *sums;
    struct fab_turns *turns; /* NULL if tiles of keys may add in any order */
    int32_t stats_per_head, sums_per_head, turns_per_head;
    int32_t batch_rows;     /* from one sequence to the next; 0 for varlen */
    int32_t finished_apart; /* `prepare` clears the sums, and `finish` writes dq */
    int32_t vector_sums;    /* a thread's four values lie together */
};

/* What is made of a mask before the attention kernel runs (see device/common/masking.cuh). */
struct fab_mask_space {
    uint8_t *squares;
    uint32_t *bits;         /* NULL if that kernel reads the mask itself */
    int32_t *lists;         /* (batches, list_heads, tiles, list_room) */
    int32_t batches, heads; /* 1 where the mask is broadcast */
    int32_t down, across;   /* squares along the queries, and along the keys */
    int32_t query_wrap;     /* the bits of a query's number that count: few if all rows are one */
    int32_t sharing;        /* query heads to a list */
    int32_t list_heads, tiles, tile_rows, list_room;
    int32_t skips; /* 0: hidden blocks are listed too */
};

struct fab_args {
    /* The caller's, with scale and head_dim_v filled in, causal and the reach of a chunk folded
     * into the window, and FAB_UNBOUNDED for an open side of it. Strides count 16-bit elements,
     * but for those of dbias. */
    fabattn_params p;
    struct fab_schedule query_tiles; /* of the forward kernel, or of `prepare` and `finish` */
    struct fab_schedule key_tiles;   /* of the backward kernel */
    struct fab_schedule even_tiles;  /* if it has lanes, query_tiles for lengths that are alike */
    struct fab_split split;
    struct fab_warming warming;
    int32_t backward;
    int32_t tile_m, tile_n; /* of the attention kernel */
    int32_t keeps_queries;  /* see Sequence::of */
    int32_t keeps_keys;     /* likewise */
    int32_t group;          /* query heads per KV head */
    int32_t pack;           /* forward: query heads interleaved in the rows of one tile */
    int32_t query_parts;    /* backward: the factor of key_tiles.parts that does not cut heads */
    int32_t walk_period;    /* backward: see QueryWalk */
    int32_t key_box;        /* keys that one TMA load takes from a page */
    int32_t gathers;        /* the pages are too small for TMA */
    int32_t key_elements, value_elements; /* the 16-bit elements in a row of k, and of v */
    int32_t appended, turned;             /* rows times heads: of k_new, and of rotated_q */
    int32_t widened;                      /* the threads that write wide_v */
    struct fab_divisor by_page_size, by_chunk, by_group, by_pack;
    struct fab_divisor by_packs; /* of a group */

    /* A score is q.k; or tanh(q.k * tanh_scale) with a softcap; and if alibi_scale is not 0, that
     * times alibi_scale. Then (bias - slope * distance) * term_scale is added. */
    float tanh_scale;
    float alibi_scale; /* a signed power of two, so that it rounds nothing */
    float term_scale;
    float exp_scale; /* positive; a score to a base-2 exponent */

    float keep_scale;       /* 1 / (probability that dropout keeps an entry) */
    uint32_t keep_addend;   /* see device/common/dropout.cuh */
    uint32_t drop_fraction; /* likewise */

    /* The rest lies in the workspace, as do the lists. */
    int32_t *tile_counter; /* counts the tiles handed out; NULL: block b takes b, b + grid... */
    /* Results of each part, in fp32. Forward: (query, part, heads, head_dim_v), with the softmax's
     * reference and sum in partial_softmax. Backward: (lane after the uncut, key, dk then dv). */
    float *partial;
    float *partial_softmax;
    int64_t lane_keys; /* see fab_lane_keys */
    fabattn_tensor rotated_q, wide_v;
    struct fab_query_space dq;
    struct fab_mask_space mask;
};

/* A CUtensorMap that lets TMA clip each box at the ends of its own sequence, wherever those are.
 *
 * Its dimensions are (column, head, row, offset, wrap). `row` is only as long as a box, so a box
 * from row = box - n has n rows, and the rest is out of bounds. `offset` brings those to where they
 * lie, in units that divide both the row stride and the batch stride. It would be negative at the
 * start of the tensor, so it is raised by FAB_MAP_BIAS, and `wrap` takes that off again by
 * overflowing 64 bits. Moving the map's own address would not do: a clipped box faults if that is
 * not mapped. */
struct fab_tensor_map {
    uint64_t opaque[16];
    int32_t row_units, batch_units; /* the two strides */
    uint32_t unit_bytes;
} __attribute__((aligned(64)));

enum { FAB_MAP_BIAS = 1 << 27 };

/* The second parameter of the kernels that use TMA. */
struct fab_tensor_maps {
    struct fab_tensor_map q, k, v, qv, bias;
    struct fab_tensor_map out; /* backward: dout */
};

#endif
