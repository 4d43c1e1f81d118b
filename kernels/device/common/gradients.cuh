// What the backward kernels share: the order of their work, and where the gradients go.
//
// A block owns a tile of keys, sums dK and dV in registers, and adds its share of dQ into fp32 sums
// in the workspace.
#pragma once

#include "bias.cuh"
#include "partial.cuh"
#include "query_rows.cuh"

namespace fab
{

// A tile of queries, as a tile of keys meets it.
struct Visit {
    int head, block;
    bool holed; // the mask may hide some of it
};

// The tiles of queries that a tile of keys meets, in its part of the heads and of the queries.
//
// Tiles of keys that run side by side should be at the same queries: they then share Q, dO and the
// sums of dQ in L2, and a deterministic run waits only for a short chain. So each goes down the
// blocks, taking all its heads at each. Under a causal mask that starts them all at the last block.
// Under a window, each starts at the end of a walk_period and wraps round, which does the same.
struct QueryRange {
    static constexpr int NO_BLOCK = -1;
    Span blocks, heads; // the first are places in the list
    int first_block;
    BlockList list;

    static FAB_DEVICE QueryRange of(const fab_args &a, const Work &w)
    {
        const Sequence &s = w.sequence;
        Span blocks = s.band(a).transposed().span(w.row, TILE_N).blocks(TILE_M);
        Span heads = {w.head * a.group, (w.head + 1) * a.group};
        const BlockList list = BlockList::of(a, s.batch, heads.begin, w.row);
        blocks = list.places(a, blocks);
        if (w.parts > 1) {
            const Span all = list.places(a, {0, ceil_div(s.q_length, TILE_M)});
            blocks = blocks.within(all.part(w.part % a.query_parts, a.query_parts));
            heads = heads.part(w.part / a.query_parts, w.parts / a.query_parts);
        }
        int first = blocks.end - 1 - blocks.end % a.walk_period;
        if (first < blocks.begin)
            first = blocks.end - 1;
        return {blocks, heads, blocks.size() > 0 ? first : NO_BLOCK, list};
    }
};

// A place in that order. `Range` is a QueryRange, or a reference to one.
template <class Range>
class Walk : public Visit
{
  public:
    FAB_DEVICE Walk(const fab_args &args, const Work &w) : Walk(args, QueryRange::of(args, w)) {}
    FAB_DEVICE Walk(const fab_args &args, Range all) : Visit{all.heads.begin}, a(args), range(all)
    {
        go_to(range.first_block);
    }

    FAB_DEVICE bool done() const { return place == QueryRange::NO_BLOCK; }

    FAB_DEVICE void advance()
    {
        if (++head < range.heads.end)
            return;
        head = range.heads.begin;
        const int next = (place == range.blocks.begin ? range.blocks.end : place) - 1;
        go_to(next == range.first_block ? QueryRange::NO_BLOCK : next);
    }

  private:
    const fab_args &a;
    Range range;
    int place;

    FAB_DEVICE void go_to(int next)
    {
        const ListedBlock listed = range.list.at(a, place = next);
        block = listed.block;
        holed = listed.holed;
    }
};

using QueryWalk = Walk<QueryRange>;

// The tiles of keys that meet a tile of queries.
FAB_DEVICE Span key_tiles(const fab_args &a, const Sequence &s, int block)
{
    return s.band(a).span(block * TILE_M, TILE_M).blocks(TILE_N);
}

// The blocks of queries that see every one of `count` keys from `key`.
FAB_DEVICE Span unmasked_blocks(const fab_args &a, const Sequence &s, int key, int count)
{
    if (key + count > s.k_length)
        return {0, 0};
    return s.band(a).transposed().whole_blocks(key, count, TILE_M);
}

// Counts one more addition to a tile of queries as done.
FAB_DEVICE void take_turn(const fab_args &a, int turn)
{
    asm volatile("red.release.gpu.global.add.s32 [%0], 1;" ::"l"(&a.dq.turns[turn].done)
                 : "memory");
}

FAB_DEVICE int turns_taken(const fab_args &a, int turn)
{
    int turns;
    asm volatile("ld.acquire.gpu.global.s32 %0, [%1];"
                 : "=r"(turns)
                 : "l"(&a.dq.turns[turn].done)
                 : "memory");
    return turns;
}

enum class Gradient { K, V };

// Writes the fragment at (row, column) of a tile's dK or dV.
template <int COLUMNS>
FAB_DEVICE void store_key_gradient(const fab_args &a, const Work &w, Gradient which,
                                   const Fragment<COLUMNS> &f, int row, int column)
{
    const Sequence &s = w.sequence;
    const bool of_k = which == Gradient::K;
    const float scale = of_k ? a.p.scale : a.keep_scale;
    FAB_UNROLL
    for (int half = 0; half < 2; half++) {
        const int key = w.row + row + fragment_row(half);
        const int columns = key < s.k_length ? (of_k ? a.p.head_dim : a.p.head_dim_v) - column : 0;
        if (w.parts == 1)
            store_row(s.key_row(of_k ? a.p.dk : a.p.dv, key, w.head) + column, columns, f, half,
                      scale);
        else
            store_row(partial_gradients(a, w, w.part, key) + (of_k ? 0 : a.p.head_dim) + column,
                      columns, f, half, scale);
    }
}

} // namespace fab
