// Until a block knows its first tile, memory would be idle, and decoding is bound by memory. So the
// first blocks spend that time bringing the last keys of some sequences into L2. They stay there
// until they are wanted, as the keys that are read meanwhile are the first to be evicted.
#pragma once

#include "sequence.cuh"

namespace fab
{

// No earlier GPU starts a kernel while the one before it runs, and no later one has been timed.
#if __CUDA_ARCH__ == 900
constexpr bool WARMS = (FEATURES & FABATTN_FEATURE_SPLIT) != 0;
#else
constexpr bool WARMS = false;
#endif

// Whether it is in the padding of a varlen batch, whose pages may be anything (see setup.cu). The
// whole warp must call.
FAB_DEVICE bool is_padding(const fabattn_params &p, int batch)
{
    bool falls = false;
    for (int i = lane_id(); p.cu_seqlens_q && i < batch; i += FAB_WARP)
        falls |= padding_follows(p.cu_seqlens_q, i);
    return __any_sync(ALL_LANES, falls);
}

// By `threads` threads of a block, in whole warps, once the lengths and the page table are final.
FAB_DEVICE void warm_cache(const fab_args &a, int thread, int threads)
{
    if (!WARMS || blockIdx.x >= a.warming.blocks)
        return;
    const unsigned batch = a.p.batch, heads = a.p.kv_heads;
    const Sequence s = Sequence::of(a, blockIdx.x % batch);
    const int last = s.k_length - 1 - blockIdx.x / batch * a.warming.keys;
    const int keys = is_padding(a.p, s.batch) ? 0 : min(a.warming.keys, last + 1 - s.k_padding);
#pragma unroll 1
    for (int i = thread; i < keys * int(heads); i += threads) {
        const auto prefetch = [&](const fabattn_tensor &t, int elements) {
            asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(
                             s.cache_row(a, t, last - i / heads, i % heads)),
                         "r"(2 * elements));
        };
        prefetch(a.p.k, a.key_elements);
        prefetch(a.p.v, a.value_elements);
    }
}

} // namespace fab
