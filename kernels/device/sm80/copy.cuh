// Global to shared memory with cp.async, by a block. SM 7.5 has none: there the same
// calls copy through registers, and a wait is only the barrier.
#pragma once

#include "../common/shared_tile.cuh"

namespace fab
{

// Closes a group of copies. Every thread must close the same number, empty or not.
FAB_DEVICE void commit_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;");
#endif
}

// Waits until all but the newest PENDING groups of the whole block have landed.
template <int PENDING>
FAB_DEVICE void await_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
    __syncthreads();
}

template <int TEAM>
FAB_DEVICE unsigned team_index()
{
    return TEAM == THREADS ? threadIdx.x : threadIdx.x % TEAM;
}

// Fills `tile` with `rows` rows of `columns`, and zeros around them. A thread asks address_of(row)
// for its rows in rising order, `Tile::CHUNKS` threads to a row. A TEAM of threads may do it all.
template <int TEAM = THREADS, Evict EVICT = Evict::NORMALLY, class Tile, class AddressOf>
FAB_DEVICE void gather_tile(Tile tile, int rows, int columns, AddressOf address_of)
{
    constexpr int STEP = TEAM / Tile::CHUNKS;
    const int first = team_index<TEAM>() / Tile::CHUNKS, chunk = threadIdx.x % Tile::CHUNKS;
    // With a hint, ptxas makes an illegal instruction of a copy whose address has a uniform part.
    // It cannot see that after a shuffle.
    if constexpr (EVICT != Evict::NORMALLY)
        tile.base = __shfl_sync(ALL_LANES, tile.base, lane_id());
    FAB_UNROLL
    for (int down = 0; down < Tile::ROWS; down += STEP) {
        if (down + STEP > Tile::ROWS && first + down >= Tile::ROWS)
            break;
        const element *from = address_of(first + down) + 8 * chunk;
        FAB_UNROLL
        for (int panel = 0; panel < Tile::PANELS; panel++)
            copy_chunk<EVICT>(tile.at(first, chunk, down) + panel * Tile::PANEL_BYTES,
                              from + panel * Tile::PANEL_COLUMNS,
                              first < rows - down &&
                                  8 * chunk < columns - panel * Tile::PANEL_COLUMNS);
    }
}

// The same for rows a fixed stride apart, from `first` up to `end`, with one running pointer.
template <int TEAM = THREADS, Evict EVICT = Evict::NORMALLY, class Tile>
FAB_DEVICE void copy_tile(Tile tile, int first, int end, int columns, const element *from,
                          int64_t stride)
{
    from += (first + team_index<TEAM>() / Tile::CHUNKS) * stride;
    gather_tile<TEAM, EVICT>(tile, end - first, columns, [&](int) {
        const element *row = from;
        from = opaque(from + TEAM / Tile::CHUNKS * stride);
        return row;
    });
}

} // namespace fab
