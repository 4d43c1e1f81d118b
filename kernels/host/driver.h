/* The little of the CUDA driver API that the library uses, opened at run time. It is declared here
 * so that the host side builds with no CUDA header and loads with no driver. */
#ifndef FAB_DRIVER_H
#define FAB_DRIVER_H

#include "host/library.h"

#include <stddef.h>

enum {
    CU_ERROR_NO_DEVICE = 100,
    CU_DEVICE_MULTIPROCESSORS = 16,
    CU_DEVICE_L2_BYTES = 38,
    CU_DEVICE_SM_MAJOR = 75,
    CU_DEVICE_SM_MINOR = 76,
    CU_DEVICE_SHARED_PER_MULTIPROCESSOR = 81,
    CU_DEVICE_SHARED_PER_BLOCK = 97,
    CU_FUNCTION_DYNAMIC_SHARED = 8,
    CU_LAUNCH_CLUSTER_DIMENSION = 4,
    CU_LAUNCH_PROGRAMMATIC_SERIALIZATION = 6,
    CU_TENSOR_UINT16 = 1,
    CU_TENSOR_SWIZZLE_128 = 3,
    CU_TENSOR_L2_PROMOTION_128 = 2
};

/* CUlaunchAttribute, with an int or three dimensions for its value. */
struct fab_launch_attribute {
    int id;
    _Alignas(8) int value[3];
    char rest[52];
};

/* CUlaunchConfig. */
struct fab_launch_config {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    const struct fab_launch_attribute *attributes;
    unsigned attribute_count;
};

/* Each returns a CUresult. Contexts, modules, functions and streams are opaque pointers. */
struct fab_driver {
    int (*init)(unsigned flags);
    int (*version)(int *version);
    int (*error_string)(int result, const char **text);
    int (*device_count)(int *count);
    int (*device_get)(int *device, int ordinal);
    int (*device_attribute)(int *value, int attribute, int device);
    int (*primary_context_retain)(void **context, int device);
    int (*context_current)(void **context);
    int (*context_push)(void *context);
    int (*context_pop)(void **context);
    int (*module_load)(void **module, const void *image);
    int (*module_function)(void **function, void *module, const char *name);
    int (*function_set_attribute)(void *function, int attribute, int value);
    int (*launch)(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                  unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                  void *stream, void **parameters, void **extra);
    /* These may be NULL before the drivers of CUDA 12. */
    int (*launch_with)(const struct fab_launch_config *config, void *function, void **parameters,
                       void **extra);
    int (*encode_tensor_map)(void *map, int type, uint32_t rank, void *address,
                             const uint64_t *sizes, const uint64_t *strides, const uint32_t *box,
                             const uint32_t *steps, int interleave, int swizzle, int promotion,
                             int fill);
};

/* Usable once fab_driver_open() has succeeded. */
extern struct fab_driver fab_driver;

fabattn_status fab_driver_open(void);

/* Turns a CUresult into a status; `doing` completes "the driver could not ...". */
fabattn_status fab_driver_check(int result, const char *doing);

#endif
