// Lists, for each tile of the attention kernel, the blocks of which the mask keeps something. A
// warp writes one list, and a lane looks at one block.
#include "masking.cuh"

using namespace fab;

namespace
{

// The kinds of all the squares that these touch.
FAB_DEVICE unsigned kinds_of(const fab_args &a, int batch, Span heads, Span queries, Span keys)
{
    const Span down = queries.blocks(FAB_SQUARE), across = keys.blocks(FAB_SQUARE);
    unsigned kinds = 0;
#pragma unroll 1
    for (int head = heads.begin; head < heads.end; head++) {
        const MaskMatrix matrix(a, batch, head);
#pragma unroll 8
        for (unsigned i = 0; i < down.size() * across.size(); i++)
            kinds |= matrix.square((down.begin + i / across.size()) * FAB_SQUARE,
                                   (across.begin + i % across.size()) * FAB_SQUARE);
    }
    return kinds;
}

} // namespace

FAB_KERNEL(const __grid_constant__ fab_args a)
{
    await_previous_kernel();
    const fab_mask_space &m = a.mask;
    const unsigned index = blockIdx.x * WARPS + warp_id(), batch = index / m.tiles / m.list_heads;
    if (batch >= m.batches)
        return;
    const int row = index % m.tiles * m.tile_rows,
              head = index / m.tiles % m.list_heads * m.sharing;
    const Span heads = {head, min(head + m.sharing, m.heads)};
    const Band upright = Sequence::of(a, batch).band(a);
    const Band band = a.backward ? upright.transposed() : upright;
    const int width = a.backward ? a.tile_m : a.tile_n;
    const Span own = {row, min(row + m.tile_rows, band.rows)};
    const Span blocks = band.span(row, m.tile_rows).blocks(width);

    int *const list = m.lists + BlockList::of(a, batch, head, row).start;
    int count = 0;
    for (int first = blocks.begin; first < blocks.end; first += FAB_WARP) {
        const int block = first + lane_id();
        const Span other = {block * width, min((block + 1) * width, band.columns)};
        const bool in_band = block < blocks.end;
        const unsigned kinds =
            in_band ? kinds_of(a, batch, heads, a.backward ? other : own, a.backward ? own : other)
                    : 0;
        const bool taken = in_band && (!m.skips || (kinds & SOME_KEPT));
        const unsigned all_taken = __ballot_sync(ALL_LANES, taken);
        if (taken)
            list[1 + count + __popc(all_taken & ((1u << lane_id()) - 1))] =
                ListedBlock{block, (kinds & SOME_HIDDEN) != 0}.encode();
        count += __popc(all_taken);
    }
    if (lane_id() != 0)
        return;
    list[0] = count;
    if (count == 0)
        list[1] = ListedBlock{ceil_div(band.columns, width), false}.encode();
}
