/* The library's cross-entropy against float64. */
#ifndef NODE_LOSS_CHECK_H
#define NODE_LOSS_CHECK_H

#include "node/gpu.h"
#include "node/library.h"

/* Both passes, for each type of logits: apart, in place, and with a mean. Raises `*worst` to the
 * largest error, as a fraction of its bound. */
bool loss_check(const struct library *library, struct gpu *gpu, double *worst, struct error *err);

#endif
