// The bias and the mask, straight from global memory, and the bias's gradient. The SM 9.0 kernels
// fetch the first two in their own way (see ../sm90/score_terms.cuh).
#pragma once

#include "masking.cuh"

namespace fab
{

FAB_DEVICE bool has_bias(const fab_args &a)
{
    return has(FABATTN_FEATURE_BIAS) && a.p.bias.data;
}

// Adds to the two neighbours at x. Every kernel does it here, so that all get the same bits.
FAB_DEVICE void add_bias(const fab_args &a, float *x, element2 bias)
{
    // Models hide keys with bf16's lowest value, which no exponent could hold. Times 16, it is
    // -infinity at any scale.
    if constexpr (IS_BF16)
        asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(bias) : "r"(0x41804180), "r"(0x80008000));
    const float factor = a.term_scale * (IS_BF16 ? 0x1p-4f : 1);
    x[0] = fmaf(unpack(bias).x, factor, x[0]);
    x[1] = fmaf(unpack(bias).y, factor, x[1]);
}

struct QueryHead {
    int query, head;
};

// Both, for a fragment whose rows are who(half). Those past the last query repeat it.
template <int COLUMNS, class Who>
FAB_DEVICE void apply_bias_and_mask(const fab_args &a, const Sequence &s, Fragment<COLUMNS> &scores,
                                    int first_key, bool holed, Who who)
{
    if (!has_bias(a) && !holed)
        return;
    const int key = first_key + fragment_column(), room = a.p.seqlen_k - key;
    FAB_UNROLL
    for (int half = 0; half < 2; half++) {
        const QueryHead row = who(half);
        if (has_bias(a)) {
            const auto bias = reinterpret_cast<const element2 *>(
                s.query_row(a.p.bias, min(row.query, s.q_length - 1), row.head) + key);
            FAB_UNROLL
            for (int group = 0; group < COLUMNS / 8; group++)
                add_bias(a, scores.x[group] + 2 * half,
                         8 * group < room ? __ldg(bias + 4 * group) : 0);
        }
        if (holed) {
            const auto mask =
                reinterpret_cast<const uint16_t *>(mask_row(a, s, row.query, row.head) + key);
            FAB_UNROLL
            for (int group = 0; group < COLUMNS / 8; group++) {
                const unsigned kept = 8 * group < room ? __ldg(mask + 4 * group) : 0;
                float *const x = scores.x[group] + 2 * half;
                x[0] = kept & 0xff ? x[0] : -INF;
                x[1] = kept >> 8 ? x[1] : -INF;
            }
        }
    }
}

FAB_DEVICE bool wants_dbias(const fab_args &a)
{
    return has(FABATTN_FEATURE_BIAS) && a.p.dbias.data;
}

FAB_DEVICE float *dbias_at(const fab_args &a, const Sequence &s, int head, int query, int key)
{
    const fabattn_tensor &t = a.p.dbias;
    return static_cast<float *>(t.data) + s.batch * t.batch_stride + head * t.head_stride +
           (s.q_start + query) * t.row_stride + key;
}

// Predicated, where the compiler would branch round each.
FAB_DEVICE void add_to_dbias(float *sum, float x, bool real)
{
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p red.global.add.f32 [%0], %1; }" ::"l"(sum),
        "f"(x), "r"(int(real)));
}

} // namespace fab
