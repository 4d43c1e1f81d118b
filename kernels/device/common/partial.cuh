// Where the parts of a tile leave their fp32 results (see fab_args.partial).
#pragma once

#include "softmax.cuh"
#include "work.cuh"

namespace fab
{

// One part's output for a query, and the softmax of its keys.
struct PartialOutput {
    float *out;
    SoftmaxRow *softmax;

    static FAB_DEVICE PartialOutput at(const fab_args &a, int entry, int head)
    {
        const int64_t row = int64_t(entry) * a.p.heads + head;
        return {a.partial + row * a.p.head_dim_v,
                reinterpret_cast<SoftmaxRow *>(a.partial_softmax) + row};
    }
};

// One part's dK of a key, with its dV after it.
FAB_DEVICE float *partial_gradients(const fab_args &a, const Work &w, int part, int key)
{
    const int64_t row = (w.partial + part) * a.lane_keys + w.sequence.k_start + key;
    return a.partial + row * (a.p.head_dim + a.p.head_dim_v);
}

} // namespace fab
