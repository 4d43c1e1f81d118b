// Copies an FP8 V into the workspace as fp16, for the kernels that read each key many times. A
// thread takes two runs of eight values, so far apart that each of a warp's stores has no gaps.
#include "e4m3.cuh"
#include "fragment.cuh"

using namespace fab;

FAB_KERNEL(const __grid_constant__ fab_args a)
{
    await_previous_kernel();
    constexpr int RUNS = FAB_WIDENED_BYTES / sizeof(uint4);
    const unsigned across = a.p.head_dim_v / 8, keys = a.lane_keys;
    const unsigned first = blockIdx.x * RUNS * THREADS + threadIdx.x;
    const unsigned end = RUNS * unsigned(a.widened);
    uint2 x[RUNS];
    FAB_UNROLL
    for (int i = 0; i < RUNS; i++) {
        const unsigned run = min(first + i * THREADS, end - 1);
        const unsigned head = run / across % a.p.kv_heads, row = run / across / a.p.kv_heads;
        const element *const from = row_of(a.p.v, row / keys, row % keys, head);
        x[i] = __ldcs(reinterpret_cast<const uint2 *>(from) + run % across);
    }
    FAB_UNROLL
    for (int i = 0; i < RUNS; i++)
        if (const unsigned run = first + i * THREADS; run < end)
            static_cast<uint4 *>(a.wide_v.data)[run] = widen_e4m3(x[i].x, x[i].y);
}
