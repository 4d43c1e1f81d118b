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

struct Sum {
    template <class T>
    FAB_DEVICE T operator()(T left, T right) const
    {
        return left + right;
    }
};

// For values that are not negative.
struct Max {
    template <class T>
    FAB_DEVICE T operator()(T left, T right) const
    {
        return max(left, right);
    }
};

// The value of the lane `step` below, for any T that is made of 32-bit words.
template <class T>
FAB_DEVICE T from_lower_lane(T x, int step)
{
    int words[sizeof x / 4];
    memcpy(words, &x, sizeof x);
    for (int &word : words)
        word = __shfl_up_sync(ALL_LANES, word, step);
    memcpy(&x, words, sizeof x);
    return x;
}

// Over this lane and those below it.
template <class T, class Op>
FAB_DEVICE T warp_scan(T x, Op op)
{
    FAB_UNROLL
    for (int step = 1; step < FAB_WARP; step *= 2) {
        const T lower = from_lower_lane(x, step);
        if (lane_id() >= step)
            x = op(lower, x);
    }
    return x;
}

// T{} must change nothing under `op`.
template <class T, class Op>
FAB_DEVICE Scan<T> block_scan(T x, Op op)
{
    __shared__ T warp_totals[WARPS];
    x = warp_scan(x, op);
    const T lower = from_lower_lane(x, 1);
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
    return block_scan(x, Sum{});
}

FAB_DEVICE int block_max(int x)
{
    return block_scan(x, Max{}).total;
}

} // namespace fab
