// The end of a query's softmax: its sink, and the log-sum-exp that the caller gets.
#pragma once

#include "softmax.cuh"

namespace fab
{

// Of a query that sees no key and has no sink.
FAB_DEVICE float empty_lse(const fab_args &a)
{
    return a.p.empty_lse_negative ? -INF : INF;
}

// A sink is a key whose value is zero, so it is merged once, when all the others have been.
struct WithSink {
    float lse;
    float share; // of the weight, that it leaves to the keys

    static FAB_DEVICE WithSink of(const fab_args &a, const SoftmaxRow &keys, int head)
    {
        const float lse = keys.lse(a.exp_scale);
        if (!a.p.sinks)
            return {keys.sum == 0 ? empty_lse(a) : lse, 1};
        const float sink = a.p.sinks[unhoisted(head)]; // or CUDA 13.0 spills its 64-bit form
        if (keys.sum == 0)
            return {sink, 0};
        const float lesser = fast_exp2(-fabsf(sink - lse) * LOG2_E);
        return {fmaf(__log2f(1 + lesser), LN_2, fmaxf(sink, lse)),
                __fdividef(sink > lse ? lesser : 1, 1 + lesser)};
    }
};

} // namespace fab
