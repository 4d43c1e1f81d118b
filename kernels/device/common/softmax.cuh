// Online softmax over the two rows that a thread holds of a fragment.
//
// Each row keeps a reference score and the sum of 2^((score - reference) * scale). The textbook
// reference is the running maximum, and everything summed so far is rescaled whenever that moves.
// Any reference near the maximum gives the same quotient, so this one moves only when it is passed
// by more than SLACK: after the first block, almost never. Nor does it take a maximum to see that
// it has not been passed: the weights' sum, which is needed anyway, shows it too.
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

    // Takes in the row's softmax over other keys. Gives the factors of its own output so far, and
    // of the other's.
    FAB_DEVICE float2 merge(SoftmaxRow other, float scale)
    {
        const float top = fmaxf(reference, other.reference);
        const float2 factors = {factor_to(top, scale), other.factor_to(top, scale)};
        *this = {top, sum * factors.x + other.sum * factors.y};
        return factors;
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

// What some weights add to a thread's share of its two rows' sums.
struct WeightSums {
    float of[2] = {-0.0f, -0.0f}; // which the compiler need not add

    static FAB_DEVICE WeightSums untried() { return {{INF, INF}}; }
};

// Works out a block's weights, some columns at a time.
struct Trial {
    float scale, offset[2];
    WeightSums sums;

    template <int FROM, int TO, int COLUMNS>
    FAB_DEVICE void weigh(Fragment<COLUMNS> &weights, const Fragment<COLUMNS> &scores)
    {
        FAB_UNROLL
        for (int i = FROM / 2; i < TO / 2; i++) {
            float &weight = weights.x[i / 4][i % 4];
            weight = fast_exp2(fmaf(scores.x[i / 4][i % 4], scale, -offset[i / 2 % 2]));
            sums.of[i / 2 % 2] += weight;
        }
    }
};

// `scale` is positive, and the same in every call. The whole warp must call, and gets the same
// answer. But a row's result does not depend on its neighbours: their moves give it a factor of
// exactly 1.
class OnlineSoftmax
{
  public:
    // Makes a block of scores ready for `exponentiate`. If it returns true, the output so far must
    // be multiplied by `factor`.
    template <int COLUMNS>
    FAB_DEVICE bool admit(Fragment<COLUMNS> &scores, float scale, float (&factor)[2])
    {
        float top[2];
        find_maxima(scores, top);
        if (!__any_sync(ALL_LANES, stirs(top[0], 0, scale) | stirs(top[1], 1, scale)))
            return false;
        move(scores, top, scale, factor);
        return true;
    }

    // Turns admitted scores into weights.
    template <int COLUMNS>
    FAB_DEVICE void exponentiate(Fragment<COLUMNS> &scores, float scale)
    {
        Trial sure = {scale, {offset_of(0, scale), offset_of(1, scale)}};
        sure.weigh<0, COLUMNS>(scores, scores);
        add(sure.sums); // in the order of `accept`, or a neighbour's refusal would change its bits
    }

    // The way without a maximum, for a kernel that has the registers to keep its scores: it tries
    // the reference that it has...
    FAB_DEVICE Trial trial(float scale) const
    {
        Trial trial = {scale, {rows[0].reference * scale, rows[1].reference * scale}};
        // Here, and not once the scores have come.
        asm volatile("" : "+f"(trial.offset[0]), "+f"(trial.offset[1]));
        return trial;
    }

    // ...and the block's sums show whether that was near enough.
    FAB_DEVICE bool accept(WeightSums sums, float scale)
    {
        if (__any_sync(ALL_LANES, refuses(sums.of[0], 0, scale) | refuses(sums.of[1], 1, scale)))
            return false;
        add(sums);
        return true;
    }

    // If not, this stands for `admit`.
    template <int COLUMNS>
    FAB_DEVICE void admit_refused(Fragment<COLUMNS> &scores, WeightSums sums, float scale,
                                  float (&factor)[2])
    {
        float top[2];
        find_maxima(scores, top);
        FAB_UNROLL
        for (int half = 0; half < 2; half++)
            top[half] = refuses(sums.of[half], half, scale) ? top[half] : -INF;
        move(scores, top, scale, factor);
    }

    FAB_DEVICE float2 merge(const OnlineSoftmax &other, int half, float scale)
    {
        return rows[half].merge(other.rows[half], scale);
    }

    FAB_DEVICE SoftmaxRow total(int half) const
    {
        return {rows[half].reference, quad_sum(rows[half].sum)};
    }

  private:
    // A thread has up to 32 weights of a row, so a sum past MOST_SUM has one past 2^SLACK. Both are
    // inside fp16's range.
    static constexpr float SLACK = 8, MOST_SUM = 0x1p13f;

    SoftmaxRow rows[2]; // the sums are this thread's share

    FAB_DEVICE void add(WeightSums sums) { rows[0].sum += sums.of[0], rows[1].sum += sums.of[1]; }

    template <int COLUMNS>
    static FAB_DEVICE void find_maxima(Fragment<COLUMNS> &scores, float (&top)[2])
    {
        float chains[2][2]; // two to a row hide the latency of each
        scores.each([&](float &score, int half, int column) {
            float &chain = chains[half][column % 2];
            chain = column < 2 ? score : fmaxf(chain, score);
        });
        top[0] = fmaxf(chains[0][0], chains[0][1]), top[1] = fmaxf(chains[1][0], chains[1][1]);
    }

    template <int COLUMNS>
    FAB_DEVICE void move(Fragment<COLUMNS> &scores, const float (&top)[2], float scale,
                         float (&factor)[2])
    {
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
    }

    FAB_DEVICE bool refuses(float sum, int half, float scale) const
    {
        return rows[half].large(scale) | sum > MOST_SUM;
    }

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
