#include "host/planner.h"

#include "host/choose.h"
#include "host/schedule.h"

enum { REGION_ALIGNMENT = 256 };

static uint64_t region_offset(const struct fab_plan *plan, enum fab_region region)
{
    uint64_t offset = 0;
    for (enum fab_region before = 0; before < region; before++)
        offset += (plan->region_bytes[before] + REGION_ALIGNMENT - 1) & -(uint64_t)REGION_ALIGNMENT;
    return offset;
}

fabattn_status fab_plan_make(struct fab_plan *plan, const fabattn_params *p, fabattn_pass pass,
                             const struct fab_gpu *gpu, enum fab_budget budget)
{
    const bool forward = pass == FABATTN_FORWARD;
    *plan = (struct fab_plan){.split = {.least_parts = 1, .most_parts = 1}, .pack = 1};
    FAB_TRY(fab_choose(&plan->variant, p, pass, gpu, budget));
    FAB_TRY(forward ? fab_plan_forward(plan, p, gpu, budget) : fab_plan_backward(plan, p, gpu));
    FAB_TRY(fab_plan_mask(plan, p, pass));

    if (!fab_empty(p))
        plan->blocks =
            (int)fab_max(fab_schedule_tiles(forward ? &plan->query_tiles : &plan->key_tiles),
                         fab_schedule_tiles(&plan->even_tiles));
    const struct fab_shape *shape = &fab_variants[plan->variant].shape;
    if (fab_family_has(shape->family, FAB_PERSISTENT))
        plan->blocks =
            (int)fab_min(plan->blocks, fab_workers(shape, gpu)) * fab_cluster_size(*shape);
    plan->workspace_bytes = region_offset(plan, FAB_REGION_COUNT);
    return FABATTN_OK;
}

void *fab_plan_region(const struct fab_plan *plan, void *workspace, enum fab_region region)
{
    return plan->region_bytes[region] ? (char *)workspace + region_offset(plan, region) : NULL;
}
