/* What the host hands to the cross-entropy kernel. */
#ifndef FAB_ABI_LOSS_H
#define FAB_ABI_LOSS_H

#include "fabattn_loss.h"

/* A block of the backward pass takes this many classes of one row. */
enum { FAB_LOSS_SPAN = 16384 };

struct fab_loss_args {
    fabattn_loss_params p; /* total_classes is filled in */
    int32_t spans;         /* of a row in the backward pass; 0 in the forward pass */
    int32_t reduces;       /* non-zero in the forward pass's second launch, of one block */
};

#endif
