// Sixteen queries against their keys, by one warp and straight from global memory, for the small
// kernels. The products are summed in the order of the attention kernels, so they have the same
// bits.
#pragma once

#include "bias.cuh"
#include "scores.cuh"

namespace fab
{

class Strip
{
  public:
    static constexpr int KEYS = 16; // in a block
    using Block = Fragment<KEYS>;

    FAB_DEVICE Strip(const fab_args &args, const Sequence &sequence, int which_head,
                     int first_query)
        : a(args), s(sequence), head(which_head), query(first_query)
    {
    }

    // Calls f(scores, first key) for each block that any of the queries sees.
    template <class F>
    FAB_DEVICE void each_block(F f) const
    {
        const Band band = s.band(a);
        const Span blocks = band.span(query, FAB_WARP_ROWS).blocks(KEYS);
        const Alibi alibi[2] = {Alibi::of(a, s, query + fragment_row(0), head),
                                Alibi::of(a, s, query + fragment_row(1), head)};
        for (int key = blocks.begin * KEYS; key < blocks.end * KEYS; key += KEYS) {
            Block scores = product(a.p.q, a.p.k, a.p.head_dim, key);
            apply_softcap(a, scores);
            apply_alibi(a, alibi, scores, key);
            apply_bias_and_mask(a, s, scores, key, has_mask(a), [&](int half) {
                return QueryHead{query + fragment_row(half), head};
            });
            RowMask::of(band, query).cut(scores, key);
            f(scores, key);
        }
    }

    // left right', for a tensor of queries and one of keys. Rows past the last repeat it.
    FAB_DEVICE Block product(const fabattn_tensor &left, const fabattn_tensor &right, int columns,
                             int key) const
    {
        const element *rows[4];
        FAB_UNROLL
        for (int half = 0; half < 2; half++) {
            rows[half] = s.query_row(left, min(query + fragment_row(half), s.q_length - 1), head);
            rows[2 + half] = s.cache_row(a, right, min(key + fragment_row(half), s.k_length - 1),
                                         head / a.group);
        }
        Block sums;
        sums.clear();
        for (int column = 0; column < columns; column += 32) {
            element2 x[4][4];
            FAB_UNROLL
            for (int i = 0; i < 4; i++)
                load_pairs(x[i], rows[i], column, columns);
            FAB_UNROLL
            for (int i = 0; i < 4; i++) {
                const int k = i / 2 * 2, group = i % 2;
                mma(sums.x[group], {x[0][k], x[1][k], x[0][k + 1], x[1][k + 1]}, x[2 + group][k],
                    x[2 + group][k + 1]);
            }
        }
        return sums;
    }

  private:
    const fab_args &a;
    const Sequence &s;
    const int head, query;

    // This thread's pairs in 32 columns from `first`, with zeros past the last.
    static FAB_DEVICE void load_pairs(element2 (&x)[4], const element *row, int first, int columns)
    {
        const int column = first + 4 * fragment_column();
        const uint4 run =
            column < columns ? *reinterpret_cast<const uint4 *>(row + column) : uint4{};
        x[0] = run.x, x[1] = run.y, x[2] = run.z, x[3] = run.w;
        quad_transpose(x);
    }
};

} // namespace fab
