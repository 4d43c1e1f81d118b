// Whatever must be done before a pass, in one launch: the first blocks list its tiles, and any
// others write the results that no tile will. It also clears the tile counter; a memset would do
// that, but the next kernel cannot start up beside one.
#include "blanking.cuh"
#include "listing.cuh"

using namespace fab;

namespace
{

// The sequences before the padding, which starts at the first offset below the one before it.
FAB_DEVICE int count_sequences(const fab_args &a)
{
    const fabattn_params &p = a.p;
    if (!p.cu_seqlens_q)
        return p.batch;
    const int *keys = a.backward && p.cu_seqlens_k ? p.cu_seqlens_k : p.cu_seqlens_q;
    int padding = 0;
    for (int batch = threadIdx.x; batch < p.batch; batch += THREADS)
        if (padding_follows(p.cu_seqlens_q, batch) || padding_follows(keys, batch))
            padding = max(padding, p.batch - 1 - batch);
    return p.batch - block_max(padding);
}

} // namespace

FAB_KERNEL(const __grid_constant__ fab_args a)
{
    await_previous_kernel();
    if (lengths_are_even(a))
        return;
    if (a.tile_counter && blockIdx.x == 0 && threadIdx.x == 0)
        *a.tile_counter = 0;
    if (gridDim.x == 1 && !a.query_tiles.list) // as for most calls, before more code is fetched
        return;
    const int sequences = count_sequences(a);
    if (blockIdx.x < FAB_LISTING_BLOCKS)
        Listing(a, sequences, blockIdx.x == 0 ? Axis::QUERIES : Axis::KEYS).run();
    else
        Blanking(a, sequences, blockIdx.x - FAB_LISTING_BLOCKS, gridDim.x - FAB_LISTING_BLOCKS)
            .run();
}
