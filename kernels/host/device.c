#include "host/device.h"

#include "host/driver.h"
#include "host/system.h"

enum {
    MAX_DEVICES = 64,
    MAX_ATTRIBUTES = 2,             /* of a launch */
    DEPENDENT_LAUNCH_SM = 90,       /* from which await_previous_kernel() waits */
    DEPENDENT_LAUNCH_DRIVER = 12030 /* from which a CUDA graph can hold such a launch */
};

/* Each atomic field is set once, under the lock, and read without it. */
struct fab_device {
    atomic_bool open; /* publishes the next three */
    int handle;
    int driver_version;
    struct fab_gpu gpu;
    _Atomic(void *) context;
    _Atomic(void *) functions[FAB_VARIANT_COUNT][FAB_DTYPE_COUNT];
};

static struct fab_device devices[MAX_DEVICES];

static fabattn_status describe(struct fab_device *device, int ordinal)
{
    int count = 0;
    FAB_TRY(fab_driver_check(fab_driver.device_count(&count), "count the GPUs"));
    if (ordinal >= count)
        return FAB_FAIL(NO_DEVICE, "device is %d, but %d GPUs are visible", ordinal, count);
    FAB_TRY(fab_driver_check(fab_driver.device_get(&device->handle, ordinal), "open the GPU"));
    FAB_TRY(fab_driver_check(fab_driver.version(&device->driver_version), "give its version"));

    struct fab_gpu *gpu = &device->gpu;
    int major = 0;
    int minor = 0;
    const struct {
        int attribute;
        int *value;
    } wanted[] = {
        {CU_DEVICE_SM_MAJOR, &major},
        {CU_DEVICE_SM_MINOR, &minor},
        {CU_DEVICE_MULTIPROCESSORS, &gpu->multiprocessors},
        {CU_DEVICE_L2_BYTES, &gpu->l2_bytes},
        {CU_DEVICE_SHARED_PER_BLOCK, &gpu->shared_per_block},
        {CU_DEVICE_SHARED_PER_MULTIPROCESSOR, &gpu->shared_per_multiprocessor},
    };
    for (size_t i = 0; i < FAB_COUNT(wanted); i++)
        FAB_TRY(fab_driver_check(
            fab_driver.device_attribute(wanted[i].value, wanted[i].attribute, device->handle),
            "describe the GPU"));
    gpu->sm = 10 * major + minor;
    FAB_TRY(fab_gpu_match(gpu, fab_images, fab_image_count));
    device->open = true;
    return FABATTN_OK;
}

fabattn_status fab_device_open(struct fab_device **device, int ordinal)
{
    if (ordinal < 0 || ordinal >= MAX_DEVICES)
        return FAB_FAIL(NO_DEVICE, "device is %d; it must be from 0 to %d", ordinal,
                        MAX_DEVICES - 1);
    *device = &devices[ordinal];
    if ((*device)->open)
        return FABATTN_OK;
    FAB_TRY(fab_driver_open());
    fab_lock();
    const fabattn_status status = (*device)->open ? FABATTN_OK : describe(*device, ordinal);
    fab_unlock();
    return status;
}

const struct fab_gpu *fab_device_gpu(const struct fab_device *device)
{
    return &device->gpu;
}

fabattn_status fab_device_enter(struct fab_device *device, bool *switched)
{
    void *primary = device->context;
    if (!primary) { /* threads that race here retain the same context, which is never released */
        FAB_TRY(fab_driver_check(fab_driver.primary_context_retain(&primary, device->handle),
                                 "create a context"));
        device->context = primary;
    }
    void *current = NULL;
    FAB_TRY(fab_driver_check(fab_driver.context_current(&current), "name the current context"));
    *switched = current != primary;
    return fab_driver_check(*switched ? fab_driver.context_push(primary) : 0, "switch context");
}

void fab_device_leave(bool switched)
{
    void *left = NULL;
    if (switched)
        fab_driver.context_pop(&left);
}

static fabattn_status load(struct fab_device *device, enum fab_variant_id id, int dtype)
{
    const struct fab_variant *variant = &fab_variants[id];
    void *module = NULL;
    void *function = NULL;
    FAB_TRY(fab_driver_check(fab_driver.module_load(&module, device->gpu.images[id][dtype]->data),
                             "load a kernel (is it older than the bundle's CUDA allows?)"));
    FAB_TRY(fab_driver_check(fab_driver.module_function(&function, module, variant->symbol),
                             "find a kernel in its module"));
    FAB_TRY(fab_driver_check(fab_driver.function_set_attribute(function, CU_FUNCTION_DYNAMIC_SHARED,
                                                               fab_shared_bytes(variant->shape)),
                             "give a kernel its shared memory"));
    device->functions[id][dtype] = function;
    return FABATTN_OK;
}

/* Gives their number. A driver with the tensor maps that a cluster's kernel needs can launch it. */
static unsigned list_attributes(struct fab_launch_attribute attributes[MAX_ATTRIBUTES],
                                const struct fab_device *device, const struct fab_kernel_call *call)
{
    unsigned count = 0;
    const int cluster = fab_cluster_size(fab_variants[call->variant].shape);
    if (cluster > 1)
        attributes[count++] = (struct fab_launch_attribute){.id = CU_LAUNCH_CLUSTER_DIMENSION,
                                                            .value = {cluster, 1, 1}};
    if (call->dependent && device->gpu.code_sm >= DEPENDENT_LAUNCH_SM &&
        device->driver_version >= DEPENDENT_LAUNCH_DRIVER)
        attributes[count++] =
            (struct fab_launch_attribute){.id = CU_LAUNCH_PROGRAMMATIC_SERIALIZATION, .value = {1}};
    return count;
}

fabattn_status fab_device_launch(struct fab_device *device, const struct fab_kernel_call *call)
{
    const struct fab_variant *variant = &fab_variants[call->variant];
    if (call->blocks > INT32_MAX)
        return FAB_FAIL(INVALID, "%s would need more than 2^31 blocks; split the batch",
                        variant->name);
    _Atomic(void *) *function = &device->functions[call->variant][call->dtype];
    if (!*function) {
        fab_lock();
        const fabattn_status status =
            *function ? FABATTN_OK : load(device, call->variant, call->dtype);
        fab_unlock();
        FAB_TRY(status);
    }
    struct fab_launch_attribute attributes[MAX_ATTRIBUTES];
    const struct fab_launch_config c = {.grid = {(unsigned)call->blocks, 1, 1},
                                        .block = {(unsigned)fab_threads(variant->shape), 1, 1},
                                        .shared_bytes = (unsigned)fab_shared_bytes(variant->shape),
                                        .stream = call->stream,
                                        .attributes = attributes,
                                        .attribute_count =
                                            list_attributes(attributes, device, call)};
    const int result = c.attribute_count > 0
                           ? fab_driver.launch_with(&c, *function, call->parameters, NULL)
                           : fab_driver.launch(*function, c.grid[0], 1, 1, c.block[0], 1, 1,
                                               c.shared_bytes, c.stream, call->parameters, NULL);
    return fab_driver_check(result, "launch a kernel");
}
