/* For a unit test that links the attention library's host code, whole, over the fake driver in
 * tests/standin. It defines the library's images, so only one file of a program includes it. */
#ifndef SUPPORT_LIBRARY_H
#define SUPPORT_LIBRARY_H

#include "abi/variant.h"
#include "host/images.h"
#include "standin/driver.h"
#include "support/unit.h"

#include <dlfcn.h>
#include <stdlib.h>

/* The images of a build for three SMs, each a line of PTX. The library ignores one with no name. */
#define BUILT_FOR_common(sm) true
#define BUILT_FOR_sm75(sm) ((sm) == 75)
#define BUILT_FOR_sm80(sm) ((sm) >= 80)
#define BUILT_FOR_sm90(sm) ((sm) == 90)
#define BUILT_FOR_serving(sm) ((sm) == 90)
#define BUILT_FOR_fp8(sm) ((sm) == 90)
#define BUILT_FOR_long8(sm) ((sm) == 90)
#define IN_DTYPE(family, dtype)                                                                    \
    ((FAB_FAMILY_##family == FAB_FAMILY_fp8 || FAB_FAMILY_##family == FAB_FAMILY_long8) ==         \
     ((dtype) == FABATTN_FP8))
#define IMAGE(name, family, dtype, sm)                                                             \
    {BUILT_FOR_##family(sm) && IN_DTYPE(family, dtype) ? #name : "", dtype, sm,                    \
     (const unsigned char *)".target sm_" #sm " .entry fab_" #name "(", false},
#define VARIANT(name, family, ...)                                                                 \
    IMAGE(name, family, FABATTN_FP16, 75)                                                          \
    IMAGE(name, family, FABATTN_FP16, 80)                                                          \
    IMAGE(name, family, FABATTN_BF16, 80)                                                          \
    IMAGE(name, family, FABATTN_FP16, 90)                                                          \
    IMAGE(name, family, FABATTN_BF16, 90)                                                          \
    IMAGE(name, family, FABATTN_FP8, 90)
const struct fab_image fab_images[] = {
#include "variants.def"
};
const size_t fab_image_count = ARRAY_LEN(fab_images);
#undef VARIANT

enum { HOPPER, AMPERE, ADA, TURING, DEVICES };
#define STREAM ((void *)0x5ea)

static void *driver;
static struct standin_log *(*driver_log)(void);

/* The library's dlopen then finds it by its soname. */
static inline void load_driver(const char *folder, const char *cuda)
{
    setenv("STANDIN_GPUS", "90 80 89 75", true);
    setenv("STANDIN_CUDA", cuda, true);
    unsetenv("FABATTN_KERNEL");
    driver = dlopen(str_format(arena, "$ORIGIN/../%s/libcuda.so.1", folder), RTLD_NOW);
    ck_assert_msg(driver, "%s", dlerror());
    *(void **)&driver_log = dlsym(driver, "standin_log");
}

/* Never followed, and far enough apart to tell the tensors by. */
static inline void *address(int number)
{
    return (void *)((uintptr_t)number << 44);
}

#endif
