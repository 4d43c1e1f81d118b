// Copies an FP8 V into the workspace as fp16, for the kernels that read each key many times. A
// thread takes 16 values.
#include "e4m3.cuh"

using namespace fab;

FAB_KERNEL(const __grid_constant__ fab_args a)
{
    await_previous_kernel();
    const unsigned across = a.p.head_dim_v / 16, keys = a.lane_keys;
    const unsigned index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= a.widened)
        return;
    const unsigned chunk = index % across, head = index / across % a.p.kv_heads;
    const unsigned row = index / across / a.p.kv_heads, batch = row / keys, key = row % keys;
    const uint4 x = reinterpret_cast<const uint4 *>(row_of(a.p.v, batch, key, head))[chunk];
    uint4 *const to = reinterpret_cast<uint4 *>(row_of(a.wide_v, batch, key, head)) + 2 * chunk;
    to[0] = widen_e4m3(x.x, x.y);
    to[1] = widen_e4m3(x.z, x.w);
}
