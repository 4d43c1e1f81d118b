#include "project/interfaces.h"

/* Megatron-Core prefers FlashAttention-4 on every GPU from 4.0.0b20 on. */
const struct interface interfaces[INTERFACE_COUNT] = {
    {"fa2", ATTENTION_PACKAGE, ATTENTION_RELEASE, "flash_attn"},
    {"fa3", "flash-attn-3", "3.0.0", "FlashAttention-3"},
    {"fa4", "flash-attn-4", "4.0.0b19", "FlashAttention-4"},
};

const struct interface *interface_meeting(const struct manifest *manifest, const char *package)
{
    for (const struct interface *one = interfaces; one < interfaces + INTERFACE_COUNT; one++)
        if (str_eq(one->package, package) && manifest_recipe_of_kind(manifest, RECIPE_KERNELS) &&
            !manifest_recipe_for(manifest, package))
            return one;
    return NULL;
}

void interfaces_settle(struct arena *arena, struct manifest *manifest)
{
    const struct strvec asked = manifest->kernels.interfaces;
    const struct manifest applied = manifest_apply_markers(arena, manifest);
    manifest->kernels.interfaces = (struct strvec){0};
    for (const struct interface *one = interfaces; one < interfaces + INTERFACE_COUNT; one++) {
        const struct requirement *line =
            requirement_find(&applied.python.requirements, one->package);
        if (one == interfaces || strvec_has(&asked, one->name) ||
            (line && !line->conditional && interface_meeting(manifest, one->package)))
            vec_push(arena, &manifest->kernels.interfaces, one->name);
    }
}
