/* The driver calls that load and launch kernels. No kernel runs: each call is held to the rules
 * that cuda.h states for it, and logged. With STANDIN_CUDA_11, the newer calls are left out. */
#include "driver.h"

#ifdef STANDIN_NVIDIA_HEADER
#include <cuda.h>
#else
#include "cuda_types.h"
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#endif

#include <elf.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(rule, status)                                                                      \
    do {                                                                                           \
        if (!(rule))                                                                               \
            return standin_refuse(CUDA_ERROR_##status, #rule);                                     \
    } while (0)

#define ENTER(context)                                                                             \
    struct standin_context context;                                                                \
    const int entered = standin_enter(__func__, &(context));                                       \
    if (entered)                                                                                   \
    return entered

enum { MAX_MODULES = 4096, DEFAULT_SHARED_BYTES = 48 << 10 };

struct CUfunc_st {
    char symbol[128];
    int device;
    unsigned shared_limit;
};

/* Each of the library's images holds one kernel. */
static struct CUmod_st {
    const char *image;
    struct CUfunc_st function;
} modules[MAX_MODULES];
static atomic_int module_count;

static bool is_cubin(const char *image)
{
    return strncmp(image, ELFMAG, SELFMAG) == 0;
}

static bool runs_on(const char *image, int sm)
{
    if (is_cubin(image)) {
        const Elf64_Ehdr *elf = (const Elf64_Ehdr *)image;
        const int built = (int)(elf->e_flags >> (elf->e_ident[EI_ABIVERSION] < 8 ? 0 : 8) & 0xff);
        return built <= sm && built / 10 == sm / 10;
    }
    char *suffix = strstr(image, ".target sm_");
    const long built = suffix ? strtol(suffix + strlen(".target sm_"), &suffix, 10) : 0;
    return suffix && (*suffix == 'a' ? built == sm : built <= sm);
}

static bool defines(const char *image, const char *symbol)
{
    char wanted[256];
    if (!is_cubin(image)) {
        snprintf(wanted, sizeof wanted, ".entry %s(", symbol);
        return strstr(image, wanted);
    }
    const Elf64_Ehdr *elf = (const Elf64_Ehdr *)image;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + elf->e_shoff);
    snprintf(wanted, sizeof wanted, ".text.%s", symbol);
    for (int i = 0; i < elf->e_shnum; i++)
        if (strcmp(image + sections[elf->e_shstrndx].sh_offset + sections[i].sh_name, wanted) == 0)
            return true;
    return false;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER(context);
    REQUIRE(image, INVALID_IMAGE);
    REQUIRE(runs_on(image, context.sm), NO_BINARY_FOR_GPU);
    const int index = module_count++;
    REQUIRE(index < MAX_MODULES, INVALID_VALUE);
    *module = &modules[index];
    **module = (struct CUmod_st){image, {"", context.device, DEFAULT_SHARED_BYTES}};
    standin_log()->modules++;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    ENTER(context);
    REQUIRE(module && module->function.device == context.device, INVALID_HANDLE);
    REQUIRE(defines(module->image, name), NOT_FOUND);
    *function = &module->function;
    snprintf(module->function.symbol, sizeof module->function.symbol, "%s", name);
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value)
{
    ENTER(context);
    REQUIRE(function && function->device == context.device, INVALID_HANDLE);
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, NOT_SUPPORTED);
    REQUIRE((unsigned)value <= context.shared_per_block, INVALID_VALUE);
    function->shared_limit = (unsigned)value;
    return CUDA_SUCCESS;
}

static bool from_one_to(uint64_t value, uint64_t most)
{
    return value >= 1 && value <= most;
}

static CUresult launch(const struct standin_context *context, const CUlaunchConfig *c,
                       CUfunction function, void **parameters, void **extra)
{
    const uint64_t threads = (uint64_t)c->blockDimX * c->blockDimY * c->blockDimZ;
    REQUIRE(function && function->device == context->device, INVALID_HANDLE);
    REQUIRE(from_one_to(c->gridDimX, INT32_MAX), INVALID_VALUE);
    REQUIRE(from_one_to(c->gridDimY, 65535) && from_one_to(c->gridDimZ, 65535), INVALID_VALUE);
    REQUIRE(from_one_to(threads, 1024) && c->blockDimZ <= 64, INVALID_VALUE);
    REQUIRE(c->sharedMemBytes <= function->shared_limit, INVALID_VALUE);
    REQUIRE(parameters && parameters[0] && !extra, INVALID_VALUE);

    bool programmatic = false;
    unsigned cluster = 1;
    for (unsigned i = 0; i < c->numAttrs; i++) {
        const CUlaunchAttribute *given = &c->attrs[i];
        if (given->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
            cluster = given->value.clusterDim.x;
            REQUIRE(given->value.clusterDim.y == 1 && given->value.clusterDim.z == 1,
                    NOT_SUPPORTED);
            continue;
        }
        REQUIRE(given->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, NOT_SUPPORTED);
        programmatic = given->value.programmaticStreamSerializationAllowed;
    }
    REQUIRE((!programmatic && cluster == 1) || context->sm >= 90, NOT_SUPPORTED);
    REQUIRE(from_one_to(cluster, 8) && c->gridDimX % cluster == 0, INVALID_CLUSTER_SIZE);

    struct standin_log *log = standin_log();
    log->launches[log->launch_count++ % STANDIN_LOG_MAX] =
        (struct standin_launch){function->symbol,  context->device, (unsigned)threads, cluster,
                                c->sharedMemBytes, c->hStream,      programmatic};
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra)
{
    ENTER(context);
    const CUlaunchConfig config = {grid_x,  grid_y,       grid_z, block_x, block_y,
                                   block_z, shared_bytes, stream, NULL,    0};
    return launch(&context, &config, function, parameters, extra);
}

#ifndef STANDIN_CUDA_11

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra)
{
    ENTER(context);
    REQUIRE(config && (config->attrs || !config->numAttrs), INVALID_VALUE);
    return launch(&context, config, function, parameters, extra);
}

/* 0 for the types that no attention kernel has a use for. */
static unsigned element_bytes(CUtensorMapDataType type)
{
    switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_UINT8:
        return 1;
    case CU_TENSOR_MAP_DATA_TYPE_UINT16:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16:
        return 2;
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32:
        return 4;
    default:
        return 0;
    }
}

/* cuda.h also shows each stride as a multiple of the one before. The driver does not ask for that,
 * and (batch, rows, heads) tensors, whose heads lie closer than their rows, could not give it. */
CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, uint32_t rank,
                                void *address, const uint64_t *sizes, const uint64_t *strides,
                                const uint32_t *box, const uint32_t *steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill)
{
    ENTER(context);
    REQUIRE(context.sm >= 90, NOT_SUPPORTED);
    REQUIRE(element_bytes(type) && interleave == CU_TENSOR_MAP_INTERLEAVE_NONE &&
                fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            NOT_SUPPORTED);
    REQUIRE(map && (uintptr_t)map % 64 == 0, INVALID_VALUE);
    REQUIRE(from_one_to(rank, STANDIN_RANK_MAX), INVALID_VALUE);
    REQUIRE(address && (uintptr_t)address % 16 == 0, INVALID_VALUE);
    REQUIRE((unsigned)swizzle <= CU_TENSOR_MAP_SWIZZLE_128B, INVALID_VALUE);
    REQUIRE((unsigned)promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B, INVALID_VALUE);
    const unsigned row_bytes = box[0] * element_bytes(type);
    REQUIRE(row_bytes % 16 == 0, INVALID_VALUE);
    REQUIRE(swizzle == CU_TENSOR_MAP_SWIZZLE_NONE || row_bytes <= 16U << swizzle, INVALID_VALUE);

    struct standin_map logged = {.address = address, .rank = rank};
    for (uint32_t i = 0; i < rank; i++) {
        REQUIRE(from_one_to(sizes[i], UINT64_C(1) << 32), INVALID_VALUE);
        REQUIRE(from_one_to(box[i], 256) && from_one_to(steps[i], 8), INVALID_VALUE);
        REQUIRE(i == 0 || (strides[i - 1] % 16 == 0 && strides[i - 1] >> 40 == 0), INVALID_VALUE);
        logged.sizes[i] = sizes[i];
        logged.strides[i] = i ? strides[i - 1] : element_bytes(type);
    }
    struct standin_log *log = standin_log();
    log->maps[log->map_count++ % STANDIN_LOG_MAX] = logged;
    memset(map, 0, sizeof *map);
    return CUDA_SUCCESS;
}

#endif
