#include "host/variants.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

const struct fab_variant fab_variants[FAB_VARIANT_COUNT] = {
#define VARIANT(name, ...) {#name, "fab_" #name, FAB_SHAPE(__VA_ARGS__)},
#include "variants.def"
#undef VARIANT
};

enum fab_variant_id fab_variant_of(const struct fab_image *image)
{
    enum fab_variant_id id = 0;
    while (id < FAB_VARIANT_COUNT && strcmp(fab_variants[id].name, image->variant) != 0)
        id++;
    return id;
}

bool fab_variant_does(const struct fab_shape *shape, fabattn_pass pass)
{
    if (pass == FABATTN_FORWARD)
        return shape->source == FAB_SOURCE_forward || shape->source == FAB_SOURCE_forward_wide;
    return shape->source == FAB_SOURCE_backward || shape->source == FAB_SOURCE_backward_wide;
}

/* How well an image suits a GPU; 0 if it cannot run. A cubin runs on its own SM and on later ones
 * of the same major number. PTX runs on every later one, but takes seconds to compile. */
static int fit(const struct fab_image *image, int sm)
{
    if (image->sm > sm || (!image->ptx && image->sm / 10 != sm / 10))
        return 0;
    return image->ptx ? image->sm : sm + image->sm;
}

static fabattn_status refuse_sm(int sm, const struct fab_image *images, size_t count)
{
    char built[128] = "";
    size_t length = 0;
    for (size_t i = 0; i < count && length < sizeof built; i++) {
        size_t first = 0;
        while (images[first].sm != images[i].sm)
            first++;
        if (first == i)
            length += (size_t)snprintf(built + length, sizeof built - length, "%s%d.%d",
                                       i ? ", " : "", images[i].sm / 10, images[i].sm % 10);
    }
    return FAB_FAIL(WRONG_ARCH,
                    "this GPU is SM %d.%d, but the library was built for SM %s; rebuild it with: "
                    "fabuild compile --arch %d.%d && fabuild pack",
                    sm / 10, sm % 10, built, sm / 10, sm % 10);
}

fabattn_status fab_gpu_match(struct fab_gpu *gpu, const struct fab_image *images, size_t count)
{
    int best = 0;
    for (size_t i = 0; i < count; i++)
        best = (int)fab_max(best, fit(&images[i], gpu->sm));
    if (best == 0)
        return refuse_sm(gpu->sm, images, count);

    memset(gpu->images, 0, sizeof gpu->images);
    for (const struct fab_image *image = images; image < images + count; image++) {
        const enum fab_variant_id id = fab_variant_of(image);
        if (id == FAB_VARIANT_COUNT || fit(image, gpu->sm) != best)
            continue;
        gpu->code_sm = image->sm;
        if (fab_shared_bytes(fab_variants[id].shape) <= gpu->shared_per_block)
            gpu->images[id][image->dtype] = image;
    }
    return FABATTN_OK;
}
