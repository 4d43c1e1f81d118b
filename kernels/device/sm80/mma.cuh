// One warp's matrix products, on mma.sync.
#pragma once

#include "../common/shared_tile.cuh"

namespace fab
{

// c += a b over 16 of the summed dimension from k, with b's columns from n. Each load of b serves
// all STRIPS strips of 16 rows: shared memory's bandwidth is what bounds these kernels.
template <Major B, int STRIPS, int COLUMNS, class Tile>
FAB_DEVICE void multiply_step(Fragment<COLUMNS> (&c)[STRIPS], const element2 (&a)[STRIPS][4],
                              Tile b_smem, int n, int k)
{
    FAB_UNROLL
    for (int i = 0; i < COLUMNS / 16; i++) {
        element2 b[4];
        if constexpr (B == Major::K)
            load_matrices<false>(b, b_smem.template block<false>(n + 16 * i, k));
        else
            load_matrices<true>(b, b_smem.template block<true>(k, n + 16 * i));
        FAB_UNROLL
        for (int strip = 0; strip < STRIPS; strip++) {
            mma(c[strip].x[2 * i], a[strip], b[0], b[1]);
            mma(c[strip].x[2 * i + 1], a[strip], b[2], b[3]);
        }
    }
}

// c += a b, for the part of the product whose corner is (m, n).
template <Major A, Major B, int STRIPS, int COLUMNS, class TileA, class TileB>
FAB_DEVICE void multiply(Fragment<COLUMNS> (&c)[STRIPS], TileA a_smem, int m, TileB b_smem, int n)
{
    FAB_UNROLL
    for (int k = 0; k < (A == Major::K ? TileA::COLUMNS : TileA::ROWS); k += 16) {
        element2 a[STRIPS][4];
        FAB_UNROLL
        for (int strip = 0; strip < STRIPS; strip++)
            load_left<A>(a[strip], a_smem, m + 16 * strip, k);
        multiply_step<B>(c, a, b_smem, n, k);
    }
}

// c += a b, with a in registers and b's columns from n, a multiple of COLUMNS.
template <Major B, int STRIPS, int COLUMNS, int DEPTH, class Tile>
FAB_DEVICE void multiply(Fragment<COLUMNS> (&c)[STRIPS],
                         const PackedFragment<DEPTH> (&a_reg)[STRIPS], Tile b_smem, unsigned n = 0)
{
    if constexpr (COLUMNS % Tile::PANEL_COLUMNS == 0) {
        b_smem.base += n / Tile::PANEL_COLUMNS * Tile::PANEL_BYTES;
        n = 0;
    }
    FAB_UNROLL
    for (int step = 0; step < DEPTH / 16; step++) {
        element2 a[STRIPS][4];
        FAB_UNROLL
        for (int i = 0; i < 4 * STRIPS; i++)
            a[i / 4][i % 4] = a_reg[i / 4].x[step][i % 4];
        multiply_step<B>(c, a, b_smem, n, 16 * step);
    }
}

template <int STRIPS, int COLUMNS>
FAB_DEVICE void clear(Fragment<COLUMNS> (&c)[STRIPS])
{
    FAB_UNROLL
    for (int strip = 0; strip < STRIPS; strip++)
        c[strip].clear();
}

} // namespace fab
