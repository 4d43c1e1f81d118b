// After `prepare`: a sink's gradient is minus the sum, over its head's queries, of its probability
// times their delta. A block takes a head, so the order of the sum is fixed.
#include "block_scan.cuh"

using namespace fab;

FAB_KERNEL(const __grid_constant__ fab_args a)
{
    await_previous_kernel();
    const fabattn_params &p = a.p;
    const int head = blockIdx.x;
    const unsigned length = p.cu_seqlens_q ? p.total_q : p.seqlen_q;
    const unsigned queries = p.cu_seqlens_q && p.batch ? length : length * p.batch;
    const float sink = p.sinks[head];
    float sum = 0;
#pragma unroll 8
    for (unsigned i = threadIdx.x; i < queries; i += THREADS) {
        const int64_t at = (int64_t(i / length) * p.heads + head) * length + i % length;
        const float delta = p.softmax_d[at], gap = fminf(sink - p.lse[at], 0);
        sum -= fast_exp2(gap * LOG2_E) * delta; // a spare row has a delta of 0, and any lse
    }
    sum = block_sum(sum).total;
    if (threadIdx.x == 0)
        p.dsinks[head] = sum;
}
