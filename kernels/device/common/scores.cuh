// What happens to q.k before the softmax: the softcap and ALiBi (see fab_args.exp_scale).
#pragma once

#include "sequence.cuh"

namespace fab
{

FAB_DEVICE bool capped(const fab_args &a)
{
    return has(FABATTN_FEATURE_SOFTCAP) && a.p.softcap > 0;
}

// The tanh alone: the cap itself is part of exp_scale.
template <int COLUMNS>
FAB_DEVICE void apply_softcap(const fab_args &a, Fragment<COLUMNS> &scores, float descale = 1)
{
    if (!capped(a))
        return;
    const float scale = a.tanh_scale * descale;
    scores.each([&](float &score, int, int) { score = fast_tanh(score * scale); });
}

// FP8's descales for one KV head of one sequence, as factors of tanh_scale, exp_scale and the
// output.
struct Descales {
    float tanh = 1, exp = 1, out = 1;

    static FAB_DEVICE Descales of(const fab_args &a, int batch, int kv_head)
    {
        const auto read = [&](const fabattn_descale &d) {
            return d.data ? d.data[batch * d.batch_stride + kv_head * d.head_stride] : 1;
        };
        // A tensor of zeros may come with a descale of 0, and a masked score must stay -infinity.
        const float scores = fmaxf(read(a.p.q_descale) * read(a.p.k_descale), 0x1p-80f);
        return {scores, capped(a) ? 1 : scores, read(a.p.v_descale)};
    }
};

// The slope of tanh where its value is t. Saturating turns a masked entry's -infinity into 0.
FAB_DEVICE float softcap_slope(float t)
{
    return __saturatef(fmaf(-t, t, 1));
}

// One query's ALiBi bias.
struct Alibi {
    float slope;
    int position;

    static FAB_DEVICE Alibi of(const fab_args &a, const Sequence &s, int query, int head)
    {
        const float *slopes = has(FABATTN_FEATURE_ALIBI) ? a.p.alibi_slopes : nullptr;
        return {slopes ? slopes[s.batch * a.p.alibi_batch_stride + head] * a.term_scale : 0,
                query + s.k_length - s.q_length};
    }
};

// This also takes in the sign of a negative scale, which the running maximum could not.
template <int COLUMNS>
FAB_DEVICE void apply_alibi(const fab_args &a, const Alibi (&alibi)[2], Fragment<COLUMNS> &scores,
                            int first_key)
{
    if (has(FABATTN_FEATURE_ALIBI) && a.alibi_scale != 0)
        scores.each([&](float &score, int half, int column) {
            // `column` is a constant, so a row needs one conversion.
            const float origin = float(alibi[half].position - first_key - fragment_column());
            score = fmaf(-alibi[half].slope, fabsf(origin - float(column)), score * a.alibi_scale);
        });
}

} // namespace fab
