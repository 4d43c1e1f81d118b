// What is kept of fabattn_params.mask in the workspace (struct fab_mask_space), and how a tile
// skips the blocks that it hides.
#pragma once

#include "sequence.cuh"

namespace fab
{

FAB_DEVICE bool has_mask(const fab_args &a)
{
    return has(FABATTN_FEATURE_BIAS) && a.p.mask.data;
}

FAB_DEVICE const uint8_t *mask_row(const fab_args &a, const Sequence &s, int query, int head)
{
    return reinterpret_cast<uint8_t *>(s.query_row(a.p.mask, min(query, s.q_length - 1), head));
}

// Which entries a square holds.
enum SquareKind : uint8_t { SOME_KEPT = 1, SOME_HIDDEN = 2 };

// One head's mask.
class MaskMatrix
{
  public:
    FAB_DEVICE MaskMatrix(const fab_args &a, int batch, int head)
        : m(a.mask), first(int64_t(min(batch, m.batches - 1) * m.heads + min(head, m.heads - 1)) *
                           (m.down * m.across))
    {
    }

    FAB_DEVICE uint8_t &square(int query, int key) const
    {
        return m.squares[first + square_down(query) * m.across + unsigned(key) / FAB_SQUARE];
    }

    // A bit for each of 32 keys from a multiple of that. The next query's follow.
    FAB_DEVICE uint32_t *keys_kept(int query, int key) const
    {
        return m.bits + (first + unsigned(key) / FAB_SQUARE * m.down) * FAB_SQUARE +
               (query & m.query_wrap);
    }

    // The transpose, which the backward pass has instead.
    FAB_DEVICE uint32_t *queries_kept(int key, int query) const
    {
        return m.bits + (first + square_down(query) * m.across) * FAB_SQUARE + key;
    }

  private:
    const fab_mask_space &m;
    const int64_t first; // of its squares

    FAB_DEVICE unsigned square_down(int query) const
    {
        return unsigned(query & m.query_wrap) / FAB_SQUARE;
    }
};

struct ListedBlock {
    int block;
    bool holed; // the mask may hide some of it

    FAB_DEVICE int encode() const { return 2 * block + holed; }
    static FAB_DEVICE ListedBlock decode(int entry) { return {entry >> 1, (entry & 1) != 0}; }
};

// The blocks that a tile takes, by their places in rising order. Without a mask, a block's place is
// its number.
struct BlockList {
    int start; // in fab_mask_space.lists: the count, and then the entries

    // For the tile at `row`, with `head` among its query heads.
    static FAB_DEVICE BlockList of(const fab_args &a, int batch, int head, int row)
    {
        if (!has_mask(a))
            return {0};
        const fab_mask_space &m = a.mask;
        const int lane = min(batch, m.batches - 1) * m.list_heads + unsigned(head) / m.sharing;
        return {int(lane * m.tiles + unsigned(row) / m.tile_rows) * m.list_room};
    }

    // Given the blocks that the band shows it.
    FAB_DEVICE Span places(const fab_args &a, Span in_band) const
    {
        return has_mask(a) ? Span{0, a.mask.lists[start]} : in_band;
    }

    // An empty list has one entry all the same: the block past the end.
    FAB_DEVICE ListedBlock at(const fab_args &a, int place) const
    {
        return has_mask(a) ? ListedBlock::decode(a.mask.lists[start + 1 + place])
                           : ListedBlock{place, false};
    }
};

} // namespace fab
