/* The library's parameters for a staged problem. */
#ifndef NODE_TEST_CALL_H
#define NODE_TEST_CALL_H

#include "node/test_buffers.h"

/* The call for a copy of the image at `base`; device, kernel and workspace are left unset. */
fabattn_params stage_params(const struct stage *stage, void *base);

#endif
