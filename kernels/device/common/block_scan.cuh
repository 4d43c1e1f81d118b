// Sums and maxima over the threads of a block, which must all call.
#pragma once

#include "fragment.cuh"

namespace fab
{

template <class T>
struct Scan {
    T before; // over the threads below this one
    T total;
};

// T{} must change nothing under `op`.
template <class T, class Op>
FAB_DEVICE Scan<T> block_scan(T x, Op op)
{
    __shared__ T warp_totals[WARPS];
    FAB_UNROLL
    for (int step = 1; step < FAB_WARP; step *= 2) {
        const T lower = __shfl_up_sync(ALL_LANES, x, step);
        if (lane_id() >= step)
            x = op(lower, x);
    }
    const T lower = __shfl_up_sync(ALL_LANES, x, 1);
    __syncthreads();
    if (lane_id() == FAB_WARP - 1)
        warp_totals[threadIdx.x / FAB_WARP] = x;
    __syncthreads();

    Scan<T> scan = {lane_id() > 0 ? lower : T{}, T{}};
    FAB_UNROLL
    for (int warp = 0; warp < WARPS; warp++) {
        if (warp == threadIdx.x / FAB_WARP)
            scan.before = op(scan.total, scan.before);
        scan.total = op(scan.total, warp_totals[warp]);
    }
    return scan;
}

template <class T>
FAB_DEVICE Scan<T> block_sum(T x)
{
    return block_scan(x, [](T left, T right) { return left + right; });
}

// For x >= 0.
FAB_DEVICE int block_max(int x)
{
    return block_scan(x, [](int left, int right) { return max(left, right); }).total;
}

} // namespace fab
