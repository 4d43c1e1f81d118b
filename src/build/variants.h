/* kernels/variants.def, the table of kernels. It is read when compiling, so that it can be retuned
 * without rebuilding fabuild. */
#ifndef BUILD_VARIANTS_H
#define BUILD_VARIANTS_H

#include "core/error.h"
#include "core/str.h"
#include "project/families.h"

struct variant {
    const char *name;
    const char *source;     /* its file, without ".cu" */
    struct fab_shape shape; /* as far as `stages` */
};

struct variants VEC(struct variant);

/* `path` is for messages. */
bool variants_parse(struct arena *arena, const char *path, const char *text, struct variants *out,
                    struct error *err);

/* Whether `variant` serves one of these head dims. No head dims at all means every one. A
 * latent row, whose V is wider than its K, goes by V's. */
bool variant_is_needed(const struct variant *variant, const int *head_dims, size_t count);

#endif
