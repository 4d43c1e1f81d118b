// Widens an FP8 V in shared memory, for the kernels that may read each key only once.
#pragma once

#include "../common/e4m3.cuh"
#include "pipeline.cuh"

namespace fab
{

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
