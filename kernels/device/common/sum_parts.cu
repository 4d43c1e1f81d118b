// Adds up dk and dv when each tile of keys met its queries in parts. The block of each part takes
// its share of the tile's keys.
#include "partial.cuh"

using namespace fab;

FAB_KERNEL(const __grid_constant__ fab_args a)
{
    await_previous_kernel();
    Work w;
    const Tiles<Axis::KEYS> tiles(a);
    if (blockIdx.x >= tiles.count() || !tiles.locate(w, tiles.count() - 1 - blockIdx.x) ||
        w.parts == 1)
        return;
    const Sequence &s = w.sequence;
    const Span keys = Span{w.row, min(w.row + a.tile_n, s.k_length)}.part(w.part, w.parts);
    const int across = (a.p.head_dim + a.p.head_dim_v) / 4;

    for (int i = threadIdx.x; i < keys.size() * across; i += THREADS) {
        const int key = keys.begin + i / across, column = i % across * 4;
        float4 sum = {};
#pragma unroll 4
        for (int part = 0; part < w.parts; part++) {
            const float4 x =
                __ldcs(reinterpret_cast<float4 *>(partial_gradients(a, w, part, key) + column));
            sum = {sum.x + x.x, sum.y + x.y, sum.z + x.z, sum.w + x.w};
        }
        element *to = column < a.p.head_dim
                          ? s.key_row(a.p.dk, key, w.head) + column
                          : s.key_row(a.p.dv, key, w.head) + (column - a.p.head_dim);
        *reinterpret_cast<uint2 *>(to) = {pack(sum.x, sum.y), pack(sum.z, sum.w)};
    }
}
