// From e4m3 to fp16, in shared memory. FP8 products need V transposed, round P to three bits, and
// keep too few bits in their sums for a long context. So P V is an fp16 product.
#pragma once

#include "pipeline.cuh"

namespace fab
{

// Eight values.
FAB_DEVICE uint4 widen_e4m3(uint32_t first, uint32_t second)
{
    uint4 x;
    asm("{ .reg .b16 a, b, c, d; mov.b32 {a, b}, %4; mov.b32 {c, d}, %5;"
        "  cvt.rn.f16x2.e4m3x2 %0, a; cvt.rn.f16x2.e4m3x2 %1, b;"
        "  cvt.rn.f16x2.e4m3x2 %2, c; cvt.rn.f16x2.e4m3x2 %3, d; }"
        : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
        : "r"(first), "r"(second));
    return x;
}

// By a warpgroup. Eight neighbours take eight rows of one chunk, so no two meet in a bank.
template <class Wide, class Narrow>
FAB_DEVICE void widen_tile(Wide to, Narrow from)
{
    constexpr int ACROSS = Narrow::COLUMNS / 8, DOWN = WARPGROUP_THREADS / ACROSS, BATCH = 4;
    static_assert(Wide::COLUMNS == 2 * Narrow::COLUMNS && Wide::ROWS % (BATCH * DOWN) == 0);
    const unsigned thread = threadIdx.x % WARPGROUP_THREADS;
    const unsigned row = thread % 8 + thread / 8 / ACROSS * 8, chunk = thread / 8 % ACROSS;
    FAB_UNROLL
    for (int down = 0; down < Wide::ROWS; down += BATCH * DOWN) {
        uint4 x[BATCH];
        FAB_UNROLL
        for (int i = 0; i < BATCH; i++)
            x[i] = shared_object<uint4>(from.at(row, chunk, down + i * DOWN));
        FAB_UNROLL
        for (int i = 0; i < BATCH; i++) {
            shared_object<uint4>(to.at(row, 2 * chunk, down + i * DOWN)) =
                widen_e4m3(x[i].x, x[i].y);
            shared_object<uint4>(to.at(row, 2 * chunk + 1, down + i * DOWN)) =
                widen_e4m3(x[i].z, x[i].w);
        }
    }
    publish_to_async_units();
}

} // namespace fab
