// What the forward kernels share: which query each row of a tile is, and where its result goes.
//
// A kernel with split-KV also packs the query heads of a group into the rows of one tile, so that K
// and V are read once for them all.
#pragma once

#include "bias.cuh"
#include "partial.cuh"
#include "scores.cuh"
#include "sinks.cuh"

namespace fab
{

constexpr bool SPLITS = (FEATURES & FABATTN_FEATURE_SPLIT) != 0;

// A row with no key has a scale of 0, but has taken 0 times whatever V holds.
template <int COLUMNS>
FAB_DEVICE void clear_blind_rows(Fragment<COLUMNS> &out, const float (&scale)[2])
{
    if (__any_sync(ALL_LANES, scale[0] == 0 || scale[1] == 0))
        out.each([&](float &x, int half, int) { x = scale[half] == 0 ? 0 : x; });
}

// ROWS rows that start at a query: as many whole packs as fit.
template <int ROWS>
struct PackedRows {
    const fab_args &a;
    const Work &w;
    const int first_query;

    static FAB_DEVICE int query_count(const fab_args &a)
    {
        return SPLITS ? divide(ROWS, a.by_pack) : ROWS;
    }

    FAB_DEVICE int query(int row) const
    {
        return first_query + (SPLITS ? divide(row, a.by_pack) : row);
    }

    FAB_DEVICE int head(int row) const
    {
        return w.head + (SPLITS ? row - divide(row, a.by_pack) * a.pack : 0);
    }

    // Rows after the last whole pack, the group's last head or the last query have no result.
    FAB_DEVICE bool real(int row) const
    {
        if (SPLITS && (row >= query_count(a) * a.pack || head(row) >= (kv_head() + 1) * a.group))
            return false;
        return query(row) < w.sequence.q_length;
    }

    // The last pack of a group may have room for more heads than are left.
    FAB_DEVICE int head_in_bounds(int row) const
    {
        return SPLITS ? min(head(row), a.p.heads - 1) : w.head;
    }

    // For SM 8.0, the quicker way makes a kernel spill.
    FAB_DEVICE int kv_head() const
    {
        return __CUDA_ARCH__ >= 900 ? divide(w.head, a.by_group) : int(unsigned(w.head) / a.group);
    }

    // The queries of `count` rows from `row`.
    FAB_DEVICE Span queries(int row, int count) const
    {
        return {query(row), query(row + count - 1) + 1};
    }

    // For the fragment that starts at `row`. Rows past the last query count as that one: with no
    // key, they would keep the softmax on its slow path.
    FAB_DEVICE RowMask mask(int row) const
    {
        const Band band = w.sequence.band(a);
        const auto kept = [&](int half) {
            return band.span(min(query(row + fragment_row(half)), band.rows - 1));
        };
        return {{kept(0), kept(1)}};
    }

    // Writes the log-sum-exp of the fragment at `row`, or a part's softmax, and gives what
    // normalises each half of its output.
    FAB_DEVICE void close(int row, const OnlineSoftmax &softmax, float (&scale)[2],
                          const Descales &descales = {}) const
    {
        FAB_UNROLL
        for (int half = 0; half < 2; half++) {
            const int mine = row + fragment_row(half);
            SoftmaxRow total = softmax.total(half);
            if (IS_FP8 && total.sum != 0)
                total.reference *= descales.exp;
            const WithSink end = WithSink::of(a, total, head_in_bounds(mine));
            scale[half] = total.inverse() * (is_partial() ? 1 : end.share) * descales.out *
                          (has(FABATTN_FEATURE_DROPOUT) ? a.keep_scale : 1);
            if (!real(mine) || fragment_column() != 0)
                continue;
            if (is_partial())
                *partial(mine).softmax = total;
            else if (a.p.lse)
                a.p.lse[w.sequence.lse_index(a.p, query(mine), head(mine))] = end.lse;
        }
    }

    // Writes that output from registers, to the columns from `column`.
    template <int COLUMNS>
    FAB_DEVICE void store(int row, Fragment<COLUMNS> &out, const float (&scale)[2],
                          int column = 0) const
    {
        clear_blind_rows(out, scale);
        FAB_UNROLL
        for (int half = 0; half < 2; half++) {
            const int mine = row + fragment_row(half);
            const int columns = real(mine) ? a.p.head_dim_v - column : 0;
            if (is_partial())
                store_row(partial(mine).out + column, columns, out, half, scale[half]);
            else
                store_row(w.sequence.query_row(a.p.out, query(mine), head(mine)) + column, columns,
                          out, half, scale[half]);
        }
    }

  private:
    FAB_DEVICE bool is_partial() const { return SPLITS && w.parts > 1; }

    FAB_DEVICE PartialOutput partial(int row) const
    {
        return PartialOutput::at(a, w.partial + query(row) * w.parts + w.part, head(row));
    }
};

// The places of the blocks of keys that `count` queries from `query` see, in this tile's part.
FAB_DEVICE Span key_blocks(const fab_args &a, const Work &w, BlockList list, int query, int count)
{
    const Span blocks = list.places(a, w.sequence.band(a).span(query, count).blocks(TILE_N));
    return SPLITS && w.parts > 1 ? blocks.part(w.part, w.parts) : blocks;
}

} // namespace fab
