/* One GPU: what it is, its primary context, and the kernels loaded into that so far. */
#ifndef FAB_DEVICE_H
#define FAB_DEVICE_H

#include "host/variants.h"

struct fab_device;

/* Devices are opened once and kept for the life of the process. This creates no context. */
fabattn_status fab_device_open(struct fab_device **device, int ordinal);

const struct fab_gpu *fab_device_gpu(const struct fab_device *device);

/* Makes the primary context current. After a success, hand `switched` to fab_device_leave. */
fabattn_status fab_device_enter(struct fab_device *device, bool *switched);
void fab_device_leave(bool switched);

struct fab_kernel_call {
    enum fab_variant_id variant;
    int dtype;
    int64_t blocks; /* at least 1 */
    void *stream;
    void **parameters;
    /* It calls await_previous_kernel(), so it may start up early: a programmatic dependent
     * launch. */
    bool dependent;
};

/* Queues a kernel, loading it on first use. Call between enter and leave. */
fabattn_status fab_device_launch(struct fab_device *device, const struct fab_kernel_call *call);

#endif
