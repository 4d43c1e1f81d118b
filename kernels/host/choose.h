/* Picks the row of variants.def that serves a call. */
#ifndef FAB_CHOOSE_H
#define FAB_CHOOSE_H

#include "host/planner.h"

fabattn_status fab_choose(enum fab_variant_id *chosen, const fabattn_params *p, fabattn_pass pass,
                          const struct fab_gpu *gpu, enum fab_budget budget);

#endif
