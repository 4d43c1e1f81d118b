/* variants.def as a C table, and which of its rows a given GPU can run. */
#ifndef FAB_VARIANTS_H
#define FAB_VARIANTS_H

#include "host/library.h"

#include "abi/variant.h"
#include "host/images.h"

#include <stdbool.h>

enum fab_variant_id {
#define VARIANT(name, ...) FAB_VARIANT_##name,
#include "variants.def"
#undef VARIANT
    FAB_VARIANT_COUNT
};

enum { FAB_DTYPE_COUNT = FABATTN_FP8 + 1 };

struct fab_variant {
    const char *name;
    const char *symbol;
    struct fab_shape shape;
};

extern const struct fab_variant fab_variants[FAB_VARIANT_COUNT];

/* All that the planner knows of a GPU. */
struct fab_gpu {
    int sm;
    int multiprocessors;
    int l2_bytes;
    int shared_per_block;
    int shared_per_multiprocessor;
    int code_sm; /* what its images were compiled for */
    const struct fab_image *images[FAB_VARIANT_COUNT][FAB_DTYPE_COUNT]; /* NULL: cannot run */
};

/* Fills in code_sm and images from the other fields. Fails if no image is for this SM. */
fabattn_status fab_gpu_match(struct fab_gpu *gpu, const struct fab_image *images, size_t count);

/* The row that an image was built from, or FAB_VARIANT_COUNT. */
enum fab_variant_id fab_variant_of(const struct fab_image *image);

/* The dtype of the small kernels around a call. They move FP8 in pairs, and write bf16. */
static inline int fab_common_dtype(int dtype)
{
    return dtype == FABATTN_FP8 ? FABATTN_BF16 : dtype;
}

/* Whether a row is an attention kernel for `pass`. */
bool fab_variant_does(const struct fab_shape *shape, fabattn_pass pass);

#endif
