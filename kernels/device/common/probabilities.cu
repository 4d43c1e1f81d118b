// Writes out the attention matrix with its dropout pattern, for tests. It is quadratic in memory
// anyway, so it is plain rather than fast: a warp takes 16 rows, and goes over their keys twice.
#include "dropout.cuh"
#include "softmax.cuh"
#include "strip.cuh"

using namespace fab;

static_assert(WARPS == 1);

static FAB_DEVICE element signed_probability(float p, bool kept)
{
    constexpr element SIGN = 0x8000;
    // Never -0, which would not compare as negative.
    return kept ? narrow(p) : SIGN | max(narrow(p), narrow(IS_BF16 ? 0x1p-126f : 0x1p-24f));
}

FAB_KERNEL(const __grid_constant__ fab_args a)
{
    await_previous_kernel();
    constexpr int PAD = FAB_PROBABILITY_PADDING;
    const int rows = ceil_div(a.p.seqlen_q, PAD) * PAD, columns = ceil_div(a.p.seqlen_k, PAD) * PAD;
    const int matrix = blockIdx.x / (rows / FAB_WARP_ROWS), head = matrix % a.p.heads;
    const int query = blockIdx.x % (rows / FAB_WARP_ROWS) * FAB_WARP_ROWS;
    const Sequence s = Sequence::of(a, matrix / a.p.heads), whole = Sequence::whole(a, s.batch);
    // Rows are counted from the first query that sees a key, and wrap round to those before it.
    const auto row = [&](int i) {
        const int64_t index = int64_t(matrix) * rows + (s.q_start - whole.q_start + i) % rows;
        return static_cast<element *>(a.p.probabilities) + index * columns;
    };
    for (int i = 0; i < FAB_WARP_ROWS; i++)
        for (int key = lane_id(); key < columns; key += FAB_WARP)
            row(query + i)[key] = 0;
    __syncwarp();

    const Strip strip(a, s, head, query);
    OnlineSoftmax softmax;
    const auto weigh = [&](Strip::Block &scores, int) {
        float unused[2];
        softmax.admit(scores, a.exp_scale, unused);
        softmax.exponentiate(scores, a.exp_scale);
    };
    strip.each_block(weigh);
    const float inverse[2] = {softmax.total(0).inverse(), softmax.total(1).inverse()};
    const RowMask mask = RowMask::of(s.band(a), query);
    const Dropout dropout = Dropout::of(a).stream(s.batch, head);
    strip.each_block([&](Strip::Block &scores, int first_key) {
        weigh(scores, first_key);
        dropout.each<Strip::KEYS>(a, query, first_key, [&](int group, int i, bool kept) {
            const int half = i / 2, key = first_key + 8 * group + fragment_column() + i % 2;
            if (mask.kept[half].contains(key) && s.k_skipped + key < columns)
                row(query + fragment_row(half))[s.k_skipped + key] =
                    signed_probability(scores.x[group][i] * inverse[half], kept);
        });
    });
}
