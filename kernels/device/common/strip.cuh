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
        for (int key = next_kept(blocks.begin * KEYS, blocks.end * KEYS); key < blocks.end * KEYS;
             key = next_kept(key + KEYS, blocks.end * KEYS)) {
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

    // Which of this thread's two queries see at most `few` keys. A mask that scatters the strip's
    // keys over many squares counts as leaving more, since each_block would be slow.
    FAB_DEVICE void find_few(int few, bool (&has_few)[2]) const
    {
        constexpr int MOST_SQUARES = 16, EACH = FAB_SQUARE / 4;
        const Band band = s.band(a);
        const RowMask rows = RowMask::of(band, query);
        const Span keys = band.span(query, FAB_WARP_ROWS);
        float count[2] = {0, 0};
        int key = has_mask(a) ? next_kept(keys.begin & -FAB_SQUARE, keys.end) : keys.end;
        for (int squares = 0; key < keys.end && squares < MOST_SQUARES; squares++) {
            FAB_UNROLL
            for (int half = 0; half < 2; half++) {
                const uint8_t *const mask = mask_row(a, s, query + fragment_row(half), head);
                const int first = key + lane_id() % 4 * EACH;
                int kept = 0;
                FAB_UNROLL
                for (int i = 0; i < EACH; i++)
                    kept += rows.kept[half].contains(first + i) && mask[first + i];
                count[half] += quad_sum(kept);
            }
            if (__all_sync(ALL_LANES, count[0] > few && count[1] > few))
                break;
            key = next_kept(key + FAB_SQUARE, keys.end);
        }
        FAB_UNROLL
        for (int half = 0; half < 2; half++)
            has_few[half] = rows.kept[half].size() <= few ||
                            (has_mask(a) && key >= keys.end && count[half] <= few);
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

    // The first key from `key` in a square that the mask does not hide; or one from `end`.
    FAB_DEVICE int next_kept(int key, int end) const
    {
        for (; has_mask(a) && key < end; key = (key & -FAB_SQUARE) + FAB_WARP * FAB_SQUARE) {
            const int mine = (key & -FAB_SQUARE) + lane_id() * FAB_SQUARE;
            const unsigned kept = __ballot_sync(
                ALL_LANES,
                mine < end && MaskMatrix(a, s.batch, head).square(query, mine) & SOME_KEPT);
            if (kept)
                return max(key, (key & -FAB_SQUARE) + (__ffs(kept) - 1) * FAB_SQUARE);
        }
        return key;
    }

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
