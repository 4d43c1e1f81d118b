// The row of variants.def that this unit compiles, named by -DFAB_VARIANT.
#pragma once

#include "abi/args.h"
#include "abi/variant.h"

#define FAB_PASTE_(a, b) a##b
#define FAB_PASTE(a, b) FAB_PASTE_(a, b)
#define FAB_DEVICE __device__ __forceinline__

namespace fab
{

namespace rows
{
#define VARIANT(name, ...) [[maybe_unused]] constexpr fab_shape name = FAB_SHAPE(__VA_ARGS__);
#include "variants.def"
#undef VARIANT
} // namespace rows

constexpr int HEAD_DIM = rows::FAB_VARIANT.head_dim;
constexpr int HEAD_DIM_V = rows::FAB_VARIANT.head_dim_v;
constexpr int TILE_M = rows::FAB_VARIANT.tile_m; // queries
constexpr int TILE_N = rows::FAB_VARIANT.tile_n; // keys
constexpr int WARPS = rows::FAB_VARIANT.warps;
constexpr int STAGES = rows::FAB_VARIANT.stages;
constexpr int THREADS = fab_threads(rows::FAB_VARIANT);
constexpr int CLUSTER = fab_cluster_size(rows::FAB_VARIANT); // blocks
constexpr int SHARED_BYTES = fab_shared_bytes(rows::FAB_VARIANT);
// Blocks that a multiprocessor's registers must hold. The small kernels mostly wait for memory.
constexpr int RESIDENT = rows::FAB_VARIANT.family == FAB_FAMILY_common ? 4 : 1;
constexpr unsigned FEATURES = rows::FAB_VARIANT.features;
constexpr unsigned OPTIONS = rows::FAB_VARIANT.options;
constexpr bool USES_TMA = fab_family_has(rows::FAB_VARIANT.family, FAB_TMA);
constexpr bool IS_FP8 = fab_family_has(rows::FAB_VARIANT.family, FAB_E4M3);
constexpr bool WIDENS = fab_family_has(rows::FAB_VARIANT.family, FAB_WIDENS);

FAB_DEVICE constexpr bool has(fabattn_feature feature)
{
    return (FEATURES & feature) != 0;
}

FAB_DEVICE void start_next_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Programmatic dependent launch starts an attention kernel early, even behind one of the caller's.
// So each calls this before it touches a tensor: it waits for the one before, and lets the next
// start.
FAB_DEVICE void await_previous_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    start_next_kernel();
}

} // namespace fab

// The unit's one entry point, which the host finds as "fab_" and the row's name.
#define FAB_KERNEL(...)                                                                            \
    extern "C" __global__ void __launch_bounds__(fab::THREADS, fab::RESIDENT)                      \
        FAB_PASTE(fab_, FAB_VARIANT)(__VA_ARGS__)
