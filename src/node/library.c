#include "node/library.h"

#include "core/path.h"
#include "core/system.h"
#include "core/version.h"

bool library_open(const char *bundle_root, struct library *library, struct error *err)
{
    const struct dynlib_symbol symbols[] = {
        {"fabattn_get_kernel", &library->get_kernel},
        {"fabattn_get_plan", &library->get_plan},
        {"fabattn_forward", &library->run[FABATTN_FORWARD]},
        {"fabattn_backward", &library->run[FABATTN_BACKWARD]},
        {"fabattn_last_error", &library->last_error},
        {"fabattn_version", &library->version},
        {0},
    };
    const struct dynlib_symbol later[] = {
        {"fabattn_cross_entropy_forward", &library->cross_entropy[FABATTN_FORWARD]},
        {"fabattn_cross_entropy_backward", &library->cross_entropy[FABATTN_BACKWARD]},
        {0},
    };
    SCRATCH(scratch);
    const char *path = path_join(scratch, bundle_root, node_system.library);
    if (dynlib_open(path, symbols, err)) {
        if (!dynlib_open(path, later, IGNORE_ERROR))
            library->cross_entropy[FABATTN_FORWARD] = NULL;
        return true;
    }
    error_wrap(err, "the attention library does not load");
    return error_hint(err, "%s", node_system.no_load_hint);
}

static bool check(const struct library *library, fabattn_status status, struct error *err)
{
    return status == FABATTN_OK || error_set(err, "%s", library->last_error());
}

static bool is_known(const fabattn_kernel_info *info)
{
    return (info->pass == FABATTN_FORWARD || info->pass == FABATTN_BACKWARD) &&
           info->dtype >= FABATTN_FP16 && info->dtype <= FABATTN_FP8;
}

bool library_kernels(struct arena *arena, const struct library *library, int device,
                     struct kernel_list *kernels, struct error *err)
{
    *kernels = (struct kernel_list){0};
    for (;;) {
        fabattn_kernel_info info = FABATTN_KERNEL_INFO_INIT;
        fabattn_status status = library->get_kernel(device, (int32_t)kernels->len, &info);
        if (status == FABATTN_ERROR_INVALID)
            return kernels->len || error_set(err, "the attention library has no kernel to run");
        if (!check(library, status, err))
            return false;
        if (!is_known(&info)) {
            error_set(err, "the kernel %s is of a kind that this fabuild does not know", info.name);
            return error_hint(err, "use the bundle's own bin/fabuild");
        }
        if (version_compare(library->version(), "0.2.0") < 0)
            info.max_head_dim_v = 0; /* it wrote its struct's padding there */
        vec_push(arena, kernels, info);
    }
}

bool library_plan(const struct library *library, const fabattn_params *params, fabattn_pass pass,
                  fabattn_plan *plan, struct error *err)
{
    *plan = (fabattn_plan)FABATTN_PLAN_INIT;
    return check(library, library->get_plan(params, pass, plan), err);
}

bool library_launch(const struct library *library, const fabattn_params *params, fabattn_pass pass,
                    struct error *err)
{
    return check(library, library->run[pass](params), err);
}
