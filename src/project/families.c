#include "project/families.h"

const struct family families[FAB_FAMILY_COUNT] = {
#define FAMILY(name, folder, first_sm, last_sm, suffix, first_cuda, traits)                        \
    {#name, #folder, first_sm, last_sm, suffix, first_cuda},
#include "families.def"
#undef FAMILY
};
