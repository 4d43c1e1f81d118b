// Online softmax over the two rows that a thread holds of a fragment.
//
// Each row keeps a reference score and the sum of 2^((score - reference) * scale). The textbook
// reference is the running maximum, and everything summed so far is rescaled whenever that moves.
// Any reference near the maximum gives the same quotient, so this one moves only when it is passed
// by more than SLACK: after the first block, almost never.
//
// A weight's exponent is one fused score * scale - (reference * scale), which is off by the
// rounding of the second product. Where that would show, the reference is taken from the scores
// first.
#pragma once

#include "fragment.cuh"

namespace fab
{

// All that is known of one row's scores.
struct alignas(8) SoftmaxRow {
    // Finite, so that a row with no key yet computes 2^(-inf - LOWEST) = 0, not NaN.
    static constexpr float LOWEST = -0x1.fffffep127f;
    static constexpr float LARGE = 0x1p10f; // an exponent below this is rounded by 2^-15 at most

    float reference = LOWEST;
    float sum = 0;

    FAB_DEVICE bool large(float scale) const { return fabsf(reference * scale) > LARGE; }

    // What turns weights under this reference into weights under another.
    FAB_DEVICE float factor_to(float other, float scale) const
    {
        return fast_exp2((reference - other) * scale);
    }

    // Natural, of a row with a key.
    FAB_DEVICE float lse(float scale) const
    {
        const float exponent = __fmul_rn(reference, scale);
        const float lost = large(scale) ? fmaf(reference, scale, -exponent) : 0;
        return fmaf(exponent, LN_2, (__log2f(sum) + lost) * LN_2);
    }

    // Normalises the output.
    FAB_DEVICE float inverse() const { return sum == 0 ? 0 : __fdividef(1, sum); }
};

// `scale` is positive, and the same in every call.
class OnlineSoftmax
{
  public:
    // Makes a block of scores ready for `exponentiate`. If it returns true, the output so far must
    // be multiplied by `factor`. The whole warp gets the same answer, but a row's result does not
    // depend on its neighbours: their moves give it a factor of exactly 1.
    template <int COLUMNS>
    FAB_DEVICE bool admit(Fragment<COLUMNS> &scores, float scale, float (&factor)[2])
    {
        float chains[2][2]; // two to a row hide the latency of each
        scores.each([&](float &score, int half, int column) {
            float &chain = chains[half][column % 2];
            chain = column < 2 ? score : fmaxf(chain, score);
        });
        const float top[2] = {fmaxf(chains[0][0], chains[0][1]), fmaxf(chains[1][0], chains[1][1])};
        if (!__any_sync(ALL_LANES, stirs(top[0], 0, scale) | stirs(top[1], 1, scale)))
            return false;
        FAB_UNROLL
        for (int half = 0; half < 2; half++) {
            SoftmaxRow &row = rows[half];
            const float peak = quad_max(top[half]);
            const float moved = (peak - row.reference) * scale > SLACK ? peak : row.reference;
            factor[half] = row.factor_to(moved, scale);
            row = {moved, row.sum * factor[half]};
        }
        const float shift[2] = {shift_of(0, scale), shift_of(1, scale)};
        if (__any_sync(ALL_LANES, shift[0] != 0 || shift[1] != 0))
            scores.each([&](float &score, int half, int) { score -= shift[half]; });
        return true;
    }

    // A cheaper test for SM 9.0, which has a maximum of three integers: if it is false, `admit` has
    // nothing to do. As integers, floats from +0 up keep their order, and the rest lie below.
    template <int COLUMNS>
    FAB_DEVICE bool may_move(Fragment<COLUMNS> &scores, float scale) const
    {
        int top[2][2] = {};
        scores.each([&](float &score, int half, int column) {
            int &chain = top[half][column / 8 % 2];
            chain = max(chain, __float_as_int(score));
        });
        const auto bound = [&](int half) {
            return __int_as_float(max(top[half][0], top[half][1]));
        };
        return __any_sync(ALL_LANES, stirs(bound(0), 0, scale) | stirs(bound(1), 1, scale));
    }

    // Turns admitted scores into weights: all, or those in the columns FROM one up TO another.
    template <int FROM = 0, int TO = INT32_MAX, int COLUMNS>
    FAB_DEVICE void exponentiate(Fragment<COLUMNS> &scores, float scale)
    {
        const float offset[2] = {offset_of(0, scale), offset_of(1, scale)};
        scores.each([&](float &score, int half, int column) {
            if (column < FROM || column >= TO)
                return;
            score = fast_exp2(fmaf(score, scale, -offset[half]));
            rows[half].sum += score;
        });
    }

    // The whole warp must call.
    FAB_DEVICE SoftmaxRow total(int half) const
    {
        return {rows[half].reference, quad_sum(rows[half].sum)};
    }

  private:
    static constexpr float SLACK = 8; // weights stay below 2^8, far inside fp16's range

    SoftmaxRow rows[2]; // the sums are this thread's share

    FAB_DEVICE bool stirs(float score, int half, float scale) const
    {
        return rows[half].large(scale) | fmaf(score, scale, -rows[half].reference * scale) > SLACK;
    }

    FAB_DEVICE float shift_of(int half, float scale) const
    {
        const SoftmaxRow &row = rows[half];
        return row.large(scale) && row.reference != SoftmaxRow::LOWEST ? row.reference : 0;
    }

    FAB_DEVICE float offset_of(int half, float scale) const
    {
        return rows[half].large(scale) ? 0 : rows[half].reference * scale;
    }
};

} // namespace fab
