/* kernels/families.def: the GPUs and toolkits that each family of kernels is built for. */
#ifndef PROJECT_FAMILIES_H
#define PROJECT_FAMILIES_H

#include "abi/variant.h"

#include <stdbool.h>

struct family {
    const char *name;
    const char *folder; /* under kernels/device */
    int first_sm, last_sm;
    const char *suffix; /* of the architecture that it is compiled as; with one, it has no PTX */
    const char *first_cuda;
};

extern const struct family families[FAB_FAMILY_COUNT];

static inline bool family_runs_on(const struct family *family, int sm)
{
    return sm >= family->first_sm && sm <= family->last_sm;
}

#endif
