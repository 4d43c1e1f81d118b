/* A bundle's libfabattn.so, loaded into this process. */
#ifndef NODE_LIBRARY_H
#define NODE_LIBRARY_H

#include "core/error.h"
#include "fabattn_loss.h"

struct library {
    fabattn_status (*get_kernel)(int32_t device, int32_t index, fabattn_kernel_info *info);
    fabattn_status (*get_plan)(const fabattn_params *params, fabattn_pass pass, fabattn_plan *plan);
    fabattn_status (*run[2])(const fabattn_params *params);                /* by fabattn_pass */
    fabattn_status (*cross_entropy[2])(const fabattn_loss_params *params); /* NULL before 0.3.0 */
    const char *(*last_error)(void);
    const char *(*version)(void);
};

struct kernel_list VEC(fabattn_kernel_info);

bool library_open(const char *bundle_root, struct library *library, struct error *err);

/* The kernels for a CUDA ordinal, or for FABATTN_ANY_DEVICE. Having none is an error. A library
 * older than 0.2.0 has no max_head_dim_v, which is then 0. */
bool library_kernels(struct arena *arena, const struct library *library, int device,
                     struct kernel_list *kernels, struct error *err);

bool library_plan(const struct library *library, const fabattn_params *params, fabattn_pass pass,
                  fabattn_plan *plan, struct error *err);

/* Queues the pass; it has not run yet when this returns. */
bool library_launch(const struct library *library, const fabattn_params *params, fabattn_pass pass,
                    struct error *err);

#endif
